"""A project's tests: which files they are, and whether a change to them is honest work."""
