"""Runs: their context, model calls, and the built-in tools."""
