"""The facts: runs, attempts, classified errors and logs."""
