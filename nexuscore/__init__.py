"""Run, retry and diagnose AI-agent work, and report it to a Nexus server."""

__version__ = "0.1.0"
