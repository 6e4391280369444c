"""Talking with the owner: the outbox and the conversation."""
