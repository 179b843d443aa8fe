"""What runs left in Git, and what became of it."""
