"""Calling models: the daily cap, fallbacks and a circuit breaker."""
