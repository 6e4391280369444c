services:
  agentd:
    build: .
    restart: unless-stopped
    ports:
      - "127.0.0.1:7410:7410"
    environment:
      TZ: ${TZ:-UTC}
    volumes:
      - data:/data
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true

volumes:
  data:
