"""One module for each subcommand, holding a function named `command`."""
