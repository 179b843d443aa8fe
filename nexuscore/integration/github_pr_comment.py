"""The card that sums up a run on its pull request."""

from collections.abc import Mapping
from typing import Any, TypedDict, Unpack

from nexuscore.integration.markdown import cell, code, inert

DEFAULT_TITLE = "🤖 Self-Healing Summary"

_UNKNOWN = "unknown"
_SMALLEST_COST_USD = 0.0001


class _Fields(TypedDict, total=False):
    run_id: str | None
    status: str | None
    repo: str | None
    model: str | None
    duration_s: float | None
    retry_count: int | None
    last_error_class: str | None
    files_changed: int | None
    cost_usd: float | None
    cost_estimated: bool | None
    cost_partial: bool | None


_FIELDS = tuple(_Fields.__annotations__)


def render_summary_card(
    run: Mapping[str, Any] | None = None,
    *,
    project: str | None = None,
    success_rate: float | None = None,
    title: str | None = None,
    **fields: Unpack[_Fields],
) -> str:
    """The card as Markdown. Whatever is left out or None shows as unknown.

    `run` is a run as the API returns it, or a healing's `details`. Keywords of the same names
    stand in for its fields: `run_id`, `status`, `repo`, `model`, `duration_s`, `retry_count`,
    `last_error_class`, `files_changed`, `cost_usd`, `cost_estimated` and `cost_partial`.
    `success_rate` is the recent rate, from 0 to 1.
    """
    if strays := sorted(fields.keys() - _FIELDS):
        raise TypeError(f"the card has no {', '.join(strays)}; it has {', '.join(_FIELDS)}")
    if success_rate is not None and not 0 <= success_rate <= 1:
        raise ValueError("success_rate must lie between 0 and 1")
    run = {**dict.fromkeys(_FIELDS), **(run or {}), **fields}
    repo = f" ({inert(run['repo'])})" if run["repo"] else ""
    lines = [
        f"## {inert(title or DEFAULT_TITLE)}",
        "",
        "| Metric | Value |",
        "|--------|-------|",
        *(f"| {metric} | {value} |" for metric, value in _rows(run).items()),
        "",
        f"**Project:** {_name(project)}{repo}",
        f"**Run ID:** {_name(run['run_id'])} (status: {_name(run['status'])})",
        f"**Recent success rate (last 30 runs):** {_number(success_rate, '{:.1%}')}",
    ]
    return "\n".join(lines)


def _rows(run: Mapping[str, Any]) -> dict[str, str]:
    rows = {
        "Model": cell(run["model"] or _UNKNOWN),
        "Exec Time": _number(run["duration_s"], "{:.1f}s"),
        "Retry": _number(run["retry_count"], "{:d}"),
        "Files Changed": _number(run["files_changed"], "{:d}"),
        "Cost": _cost(
            run["cost_usd"], estimated=run["cost_estimated"], partial=run["cost_partial"]
        ),
    }
    if run["retry_count"]:
        rows["Last Error"] = cell(run["last_error_class"] or _UNKNOWN)
    return rows


def _name(text: str | None) -> str:
    return code(text) if text else _UNKNOWN


def _number(value: float | None, form: str) -> str:
    return _UNKNOWN if value is None else form.format(value)


def _cost(cost_usd: float | None, *, estimated: bool | None, partial: bool | None) -> str:
    if cost_usd is None:
        return _UNKNOWN
    under = "under " if 0 < cost_usd < _SMALLEST_COST_USD else ""
    shown = _SMALLEST_COST_USD if under else cost_usd
    bound = "at least " if partial and not under else under
    return f"{bound}${shown:.4f} USD" + (" (estimate)" if estimated else "")
