"""Turns other tools' files into reports. `formats.py` says how to add a format."""
