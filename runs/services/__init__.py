"""Change stored runs: corrections, reclassification, lost runs and upgrades."""
