"""Start a command, and handle its pipes, signals and standard input."""
