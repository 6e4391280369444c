"""One module for each section of the console. `agentd.console.routes` says how to add a page."""
