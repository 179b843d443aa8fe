"""Has a model fix failing tests, on a copy of the working tree, and checks its work."""
