"""Apart from the rest, so that `nexus --help` can show them without loading it."""

MAX_ROUNDS = 3
BUDGET_BYTES = 60_000
MIN_BUDGET_BYTES = 2_000
