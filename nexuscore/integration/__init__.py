"""CI systems and pull requests."""
