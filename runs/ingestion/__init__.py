"""The one way in: validate, clean, merge, classify, derive, store."""
