"""The `nexusweb` command: Nexus's own commands, and Django's with the site's settings."""

import os
import sys

import django
from django.core.management import execute_from_command_line, get_commands, load_command_class
from django.db import DatabaseError, OperationalError, connection

from nexuscore import __version__
from nexuscore.redaction import redact_sensitive_text
from nexusweb.environment import SettingError
from nexusweb.schema import is_migrated


def main() -> None:
    if sys.argv[1:] in (["--version"], ["version"]):
        print(__version__)
        return
    os.environ["DJANGO_SETTINGS_MODULE"] = "nexusweb.settings"
    try:
        if sys.argv[1:] in ([], ["--help"], ["-h"]):
            print(_usage())
        else:
            execute_from_command_line(["nexusweb", *sys.argv[1:]])
    except SettingError as error:
        sys.exit(f"nexusweb: {error}")
    except DatabaseError as error:
        if "--traceback" in sys.argv or not (advice := _database_advice(error)):
            raise
        sys.exit(f"nexusweb: {advice}")


def _usage() -> str:
    django.setup()
    lines = (
        f"  {name:<13}{load_command_class(app, name).help.partition('. ')[0].rstrip('.')}"
        for name, app in sorted(get_commands().items())
        if app in ("nexusweb", "metrics", "runs")
    )
    more = "`nexusweb COMMAND --help` explains one. `nexusweb help` also lists Django's commands."
    return "\n".join(["Usage: nexusweb COMMAND [OPTIONS]", "", *lines, "", more])


def _database_advice(error: DatabaseError) -> str | None:
    """What the operator can do about an error, unless it is a fault in Nexus."""
    cause = redact_sensitive_text(str(error).strip().partition("\n")[0])
    try:
        if not is_migrated():
            return f"The database is not up to date ({cause}). Run `nexusweb migrate` first."
        if not isinstance(error, OperationalError):
            return None
    except DatabaseError:
        pass
    if connection.vendor == "postgresql":
        return f"Cannot use PostgreSQL ({cause}). Check DATABASE_URL, and that the server is up."
    file = connection.settings_dict["NAME"]
    return f"Cannot use {file} ({cause}). Check its owner and disk, or set NEXUS_DATA_DIR."
