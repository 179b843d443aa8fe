"""Runs other people's code inside bubblewrap."""
