"""Capturing output, redacting it and keeping it."""
