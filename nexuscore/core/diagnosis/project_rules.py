"""A project's own rules, written in TOML."""

import os
import tomllib
from pathlib import Path

from nexuscore.core.diagnosis.rule import Rule


class RuleError(ValueError):
    """A project's rules cannot be used. The message names the rule at fault."""


def parse_rules(toml_text: str) -> tuple[Rule, ...]:
    try:
        tables = tomllib.loads(toml_text).get("rule", [])
        return tuple(Rule(t["name"], t["class"], t["pattern"]) for t in tables)
    except (tomllib.TOMLDecodeError, KeyError) as error:
        raise RuleError(str(error)) from error


def local_rules(path: str | Path | None = None) -> tuple[Rule, ...]:
    named = path or os.environ.get("NEXUS_RULES")
    file = Path(named or "nexus-rules.toml")
    return parse_rules(file.read_text("utf-8-sig")) if named or file.exists() else ()
