"""Ingestion: validate, sanitize, classify, merge, derive, store."""
