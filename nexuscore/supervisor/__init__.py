"""What `nexus run` does: run a command, retry it and record each attempt."""
