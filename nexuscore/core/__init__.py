"""Error classes, diagnosis and retrying."""
