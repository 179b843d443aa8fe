"""Model calls through the OpenAI and Anthropic SDKs, for `BaseAgent`."""
