"""Types, plug-in contracts, and what plug-ins share with the daemon.

docs/compatibility.md lists the names that are public.
"""
