"""Reads a pipeline's file, and names every mistake in it."""

import difflib
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import ValidationError

from nexuscore.options import Form, form_of
from nexuscore.redaction import redact_sensitive_text
from nexuscore.supervisor.options import COMMAND, StageOptions, Words
from nexuscore.supervisor.stage import Stage

_MAX_FILE_BYTES = 1024 * 1024


class StageTable(StageOptions):
    """One `[[stage]]`."""

    name: Annotated[str, Form("NAME", "text")]
    command: Annotated[Words, COMMAND]
    fallback: Annotated[list[Words], Form("", 'a list of commands, such as [["a", "-q"]]')] = []
    optional: bool = False
    input: Annotated[str | None, Form("NAME", "the name of an earlier stage")] = None

    def stage(self) -> Stage:
        """Raises `ValueError`."""
        return Stage.of(
            [self.command, *self.fallback], self, name=self.name, optional=self.optional
        )


def read_pipeline(file: Path) -> list[StageTable]:
    """Raises `ValueError`."""
    stages: list[StageTable] = []
    earlier: list[object] = []
    mistakes: list[str] = []
    for place, table in enumerate(_tables(file), 1):
        label = f"stage {place}" + (f" ({table['name']!r})" if "name" in table else "")
        mistakes += [f"{label}: {mistake}" for mistake in _mistakes(table, earlier)]
        earlier.append(table.get("name"))
        if not mistakes:
            stages.append(StageTable.model_validate(table))
    if mistakes:
        raise ValueError("\n".join(f"{file}: {redact_sensitive_text(m)}" for m in mistakes))
    return stages


def _tables(file: Path) -> list[dict[str, Any]]:
    document = _document(file)
    tables = document.pop("stage", [])
    for stray in document:
        raise ValueError(f"{file}: {stray!r} is unknown; the file holds only [[stage]] tables")
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise ValueError(f"{file}: each stage must start with [[stage]], in double brackets")
    if not tables:
        raise ValueError(f"{file}: there is no [[stage]] table")
    return tables


def _document(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as opened:
            data = opened.read(_MAX_FILE_BYTES + 1)
        if len(data) > _MAX_FILE_BYTES:
            raise ValueError(f"{file}: is over {_MAX_FILE_BYTES >> 20} MiB")
        return tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise ValueError(f"{file}: {error.strerror}") from None
    except UnicodeError:
        raise ValueError(f"{file}: must be saved as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ValueError(f"{file}: is not valid TOML: {error}") from None


def _mistakes(table: dict[str, Any], earlier: list[object]) -> Iterator[str]:
    try:
        StageTable.model_validate(table).stage()
    except ValidationError as error:
        keys = dict.fromkeys(str(fault["loc"][0]) for fault in error.errors())
        yield from (_mistake_in(key, table) for key in keys)
    except ValueError as error:
        yield str(error)
    if "name" in table and table["name"] in earlier:
        yield "an earlier stage has this name"
    if isinstance(table.get("input"), str) and table["input"] not in earlier:
        yield f"input names {table['input']!r}, which is not an earlier stage"


def _mistake_in(key: str, table: dict[str, Any]) -> str:
    known = StageTable.model_fields
    if key in known:
        must_be = form_of(known[key]).must_be
        return f"{key} must be {must_be}" if key in table else f"{key} is missing"
    if close := difflib.get_close_matches(key, list(known), 1):
        return f"{key!r} is not a key; did you mean {close[0]!r}?"
    return f"{key!r} is not a key; the keys are {', '.join(known)}"
