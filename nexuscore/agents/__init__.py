"""Running models and agent commands."""
