"""Defaults, kept apart so that `nexus --help` need not load the healing code."""

MAX_ROUNDS = 3
BUDGET_BYTES = 60_000
MIN_BUDGET_BYTES = 2_000
