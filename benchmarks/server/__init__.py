"""The server under load: `make bench`."""
