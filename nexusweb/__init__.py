"""The site: settings, URLs, the API and the `nexusweb` command."""
