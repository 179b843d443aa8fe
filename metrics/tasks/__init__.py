"""Tasks: comparisons within them, when each is expected, and the page that lists them."""
