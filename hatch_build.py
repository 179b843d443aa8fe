"""Compiles the translations whenever the server is built, so that nobody needs gettext."""

from pathlib import Path
from typing import Any

import polib
from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileTranslations(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        for source in Path(self.root, "nexusweb", "locale").glob("*/LC_MESSAGES/*.po"):
            polib.pofile(source).save_as_mofile(source.with_suffix(".mo"))
        build_data["artifacts"].append("*.mo")
