"""Folders on this computer: what they hold, and how that changes."""
