"""Parsers for the formats that errors come in. They know nothing of classes."""
