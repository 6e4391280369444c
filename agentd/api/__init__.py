"""The HTTP API and webhook intake."""
