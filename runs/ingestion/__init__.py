"""Ingestion: parse, classify, merge, derive, store."""
