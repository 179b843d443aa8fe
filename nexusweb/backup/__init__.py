"""A whole site in one file, which either database can read."""
