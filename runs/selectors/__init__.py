"""Read runs: filters, lists and search."""
