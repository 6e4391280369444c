"""Hosts Loops: timing, dedupe, filter, wake budget and health."""
