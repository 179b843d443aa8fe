"""Turning other tools' files into reports."""
