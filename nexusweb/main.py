"""The `nexusweb` command: every Django command, with the site's settings."""

import os
import sys

from django.core.management import execute_from_command_line


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "nexusweb.settings"
    execute_from_command_line(["nexusweb", *sys.argv[1:]])
