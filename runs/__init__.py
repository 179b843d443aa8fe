"""Runs, attempts, classified errors and logs."""
