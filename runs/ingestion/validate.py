"""Deciding whether a report is accepted, and saying why not."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, TypedDict, TypeVar

from django.utils import timezone
from pydantic import BaseModel, ValidationError

from nexuscore.redaction import holds_credential, redact_sensitive_text
from nexuscore.reporting.values import storable, storable_json
from nexuscore.reporting.wire import MAX_JSON_DEPTH, Attempt, Report
from runs.ingestion.unknown_words import without_unknown_words
from runs.records import ErrorSummary

MAX_LISTED_ERRORS = 20
_MAX_AHEAD = timedelta(days=1)

Path = Sequence[str | int]
Model = TypeVar("Model", bound=BaseModel)


class FieldError(TypedDict):
    pointer: str
    detail: str


class ReportRefused(Exception):
    def __init__(self, errors: Iterable[FieldError]) -> None:
        self.errors = list(errors)[:MAX_LISTED_ERRORS]
        super().__init__("; ".join(error["detail"] for error in self.errors))


def field_error(path: Path, problem: str) -> FieldError:
    """Names a field, as a JSON Pointer and in words. The value is never repeated."""
    steps = [redact_sensitive_text(storable(str(step)))[:100] for step in path]
    pointer = "".join("/" + step.replace("~", "~0").replace("/", "~1") for step in steps)
    return {"pointer": f"#{pointer}", "detail": f"{'.'.join(steps) or 'The report'}: {problem}"}


def validate(raw: Any, *, now: datetime) -> Report:
    if not isinstance(raw, dict):
        raise ReportRefused([field_error([], "must be a JSON object with run_id and status")])
    if too_deep := [name for name, value in raw.items() if _exceeds(value, MAX_JSON_DEPTH - 1)]:
        problem = f"nests too deeply; a report may be {MAX_JSON_DEPTH} levels deep"
        raise ReportRefused(field_error([name], problem) for name in too_deep)
    report = _parse(Report, without_unknown_words(raw))
    if not report.attempts:
        _parse(ErrorSummary, report.model_extra)
        _parse(ErrorSummary, report.details or {}, at=["details"])
    if errors := list(_broken_rules(report, now)):
        raise ReportRefused(errors)
    return report


def _exceeds(value: Any, depth: int) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(depth):
        if not level:
            break
        level = [
            item
            for parent in level
            for item in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(item, (dict, list))
        ]
    return bool(level)


def _parse(model: type[Model], raw: Any, *, at: Path = ()) -> Model:
    try:
        return model.model_validate(raw)
    except ValidationError as invalid:
        errors = invalid.errors(include_input=False, include_url=False)
    # Half a surrogate pair in the name of an unknown field gets past every validator.
    if any(error["type"] == "string_unicode" for error in errors):
        return _parse(model, storable_json(raw), at=at)
    raise ReportRefused(
        field_error([*at, *error["loc"]], _reworded(error["type"], error["msg"]))
        for error in errors[:MAX_LISTED_ERRORS]
    )


def _reworded(kind: str, message: str) -> str:
    if kind == "missing":
        return "is required"
    if kind == "model_type":
        return "must be a JSON object"
    return message.removeprefix("Value error, ").removeprefix("Input ")


def _broken_rules(report: Report, now: datetime) -> Iterator[FieldError]:
    yield from _check_name(["run_id"], report.run_id)
    yield from _check_times([], report, now)
    for index, attempt in enumerate(report.attempts or ()):
        yield from _check_name(["attempts", index, "stage"], attempt.stage or "")
        yield from _check_times(["attempts", index], attempt, now)


def _check_name(path: Path, name: str) -> Iterator[FieldError]:
    if holds_credential(name):
        yield field_error(path, "holds a credential, and cannot be redacted since it is a name")


def _check_times(path: Path, timed: Report | Attempt, now: datetime) -> Iterator[FieldError]:
    for name in ("started_at", "finished_at"):
        moment = getattr(timed, name)
        if moment is not None and zoned(moment) > now + _MAX_AHEAD:
            problem = f"must be at most a day ahead of the server's clock, {now:%FT%TZ}"
            yield field_error([*path, name], problem)


def zoned(moment: datetime) -> datetime:
    """A time without a zone is in the site's."""
    return moment if moment.tzinfo else moment.replace(tzinfo=timezone.get_default_timezone())
