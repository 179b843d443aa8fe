"""Removing a leaked secret from all that is stored."""
