"""Model connectors: one for OpenAI-compatible servers, and one for all that litellm knows."""
