"""One module for each agent CLI, and `BaseAgent` for agents written in Python."""
