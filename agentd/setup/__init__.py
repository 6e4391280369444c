"""Setting agentd up and checking it, for the command and the console alike."""
