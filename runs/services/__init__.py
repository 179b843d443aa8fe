"""Change stored runs: corrections, reclassification and lost runs."""
