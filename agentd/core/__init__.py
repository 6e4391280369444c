"""Types, state machines and plug-in contracts. Nothing here does I/O."""
