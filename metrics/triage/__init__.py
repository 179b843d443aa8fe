"""The engineer's pages that need figures: the run list, failures and retries."""
