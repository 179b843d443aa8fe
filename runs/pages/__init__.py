"""One run: what happened in it, and its logs."""
