"""Made-up history to look at and to measure with."""
