"""A personal agent daemon. Plug-ins build on `agentd.core`; everything else is private."""
