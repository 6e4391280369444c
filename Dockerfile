FROM python:3.12-slim-bookworm AS build
WORKDIR /src
COPY requirements/run.txt requirements/
RUN python -m venv /opt/agentd \
    && /opt/agentd/bin/pip install --no-cache-dir --require-hashes -r requirements/run.txt
COPY . .
RUN /opt/agentd/bin/pip install --no-cache-dir --no-deps --no-build-isolation .

FROM python:3.12-slim-bookworm
# Not pinned, since Debian drops old versions from its archive.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home agentd \
    && install -d -o agentd -g agentd -m 700 /data \
    && echo 'listen = "0.0.0.0:7410"' >/data/config.toml \
    && chown agentd:agentd /data/config.toml
COPY --from=build /opt/agentd /opt/agentd
ENV AGENTD_HOME=/data PATH=/opt/agentd/bin:$PATH
USER 1000
VOLUME /data
EXPOSE 7410
HEALTHCHECK --interval=60s --timeout=10s --start-period=60s \
    CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:7410/healthz')"]
ENTRYPOINT ["tini", "--", "agentd"]
CMD ["run"]
