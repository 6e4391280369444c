"""Measures agentd against its targets: `python -m bench [NAME...]`."""
