"""`nexus mcp`: let an agent read the project's runs."""

from importlib.util import find_spec

from nexuscore.cli.messages import usage_errors


def command() -> None:
    """Serve read-only MCP tools on stdio.

    They read from NEXUS_URL with NEXUS_TOKEN.
    """
    with usage_errors():
        if not find_spec("mcp"):
            raise ImportError("this needs the MCP SDK: install the runner with its extra `mcp`")
    # Imported here, since `nexus --help` loads every command.
    from nexuscore.integration.mcp_server import build_server

    build_server().run()
