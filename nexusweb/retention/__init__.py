"""Letting old logs and runs go, while their figures stay."""
