"""The background worker's jobs. Every node runs them, so each must bear running twice at once."""

# The dotted path of a function without arguments, and the seconds between two calls of it.
JOBS: dict[str, float] = {
    "nexusweb.accounts.expiry.forget_expired": 3600,
}
