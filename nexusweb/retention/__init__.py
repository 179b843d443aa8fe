"""Delete old logs and runs; keep rollups."""
