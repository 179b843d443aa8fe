"""Daily tallies of runs: exact, and quick to read at any size."""
