"""A project's own rules: reading them from TOML, and applying them within a bounded time."""

import os
import time
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from nexuscore.diagnosis import line_types
from nexuscore.diagnosis.candidate import Candidate, Weight
from nexuscore.diagnosis.log import Log
from nexuscore.diagnosis.parsers.events import read_event
from nexuscore.diagnosis.rule import Rule

DEFAULT_FILE = "nexus-rules.toml"
MAX_FILE_CHARS = 64 * 1024
MAX_RULES = 100
# Matching is linear, but many intricate rules on a long log could still add up.
_BUDGET_CPU_S = 0.1
_BLOCK_LINES = 32


class RuleError(ValueError):
    """A project's rules cannot be used. The message names the rule at fault."""


def local_rules(path: str | Path | None = None) -> tuple[Rule, ...]:
    """The rules in `path`, else in `NEXUS_RULES`, else in the working folder's file, if any."""
    named = path or os.environ.get("NEXUS_RULES")
    file = Path(named or DEFAULT_FILE)
    if not named and not file.exists():
        return ()
    try:
        return parse_rules(file.read_text("utf-8"))
    except OSError as error:
        raise RuleError(f"{file}: {error.strerror}") from error
    except UnicodeError as error:
        raise RuleError(f"{file}: must be saved as UTF-8") from error
    except RuleError as error:
        raise RuleError(f"{file}: {error}") from error


@lru_cache(maxsize=256)
def parse_rules(toml_text: str) -> tuple[Rule, ...]:
    """The `[[rule]]` tables of a TOML document, checked and compiled."""
    if not toml_text:
        return ()
    # Imported here, so that a program which only retries never loads pydantic.
    from nexuscore.diagnosis.rule_table import rule_of

    rules: dict[str, Rule] = {}
    for position, table in enumerate(_tables(toml_text), 1):
        label = repr(table["name"])[:80] if table.get("name") else position
        try:
            rule = rule_of(table)
            if rules.setdefault(rule.name, rule) is not rule:
                raise RuleError("an earlier rule has this name")
        except ValueError as error:
            raise RuleError(f"rule {label}: {error}") from None
    return tuple(rules.values())


def _tables(toml_text: str) -> list[dict[str, object]]:
    if len(toml_text) > MAX_FILE_CHARS:
        raise RuleError(f"the rules are longer than {MAX_FILE_CHARS:,} characters")
    try:
        document = tomllib.loads(toml_text.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        hint = "; write patterns in 'single quotes'" if "\\" in str(error) else ""
        raise RuleError(f"not valid TOML: {error}{hint}") from None
    tables = document.pop("rule", [])
    if document or not isinstance(tables, list) or not all(isinstance(t, dict) for t in tables):
        found = next(iter(document), "rule")
        raise RuleError(f"unexpected {found!r}: start each rule with [[rule]]")
    if len(tables) > MAX_RULES:
        raise RuleError(f"there are {len(tables)} rules, and the limit is {MAX_RULES}")
    return tables


def apply_rules(
    rules: Sequence[Rule], candidate: Candidate | None, logs: list[Log]
) -> Candidate | None:
    """What a project's rules make of the error that was found, or of a line that it missed."""
    deadline = time.thread_time() + _BUDGET_CPU_S
    for each in _candidates(rules, candidate, logs, deadline):
        for rule in rules:
            if rule.matches(f"{each.text}\n{each.wrapper}"):
                return replace(each, rule=rule)
            if time.thread_time() > deadline:
                return None
    return None


def _candidates(
    rules: Sequence[Rule], candidate: Candidate | None, logs: list[Log], deadline: float
) -> Iterator[Candidate]:
    if candidate:
        yield candidate
    known = candidate and candidate.rule and not candidate.rule.is_local
    for log in logs:
        # What came before a known error was not what ended the process.
        first = candidate.index + 1 if candidate and known and candidate.log is log else 0
        for end in range(len(log), first, -_BLOCK_LINES):
            indexes = range(end - 1, max(end - _BLOCK_LINES, first) - 1, -1)
            block = "\n".join(log[index] for index in indexes)
            for rule in rules:
                if time.thread_time() > deadline:
                    return
                if rule.is_worded_in(block):
                    lines = ((i, log[i]) for i in indexes if _speaks_for_process(log[i]))
                    yield from (Candidate(log, Weight.ERROR, None, [line]) for line in lines)
                    break


def _speaks_for_process(line: str) -> bool:
    if line.startswith('{"type"') and (event := read_event(line)):
        return event.meaning in ("ended", "error")
    return (
        bool(line)
        and not line_types.QUOTATION.found_in(line)
        and not line_types.RETRYING.found_in(line)
    )
