"""The options that set a report's fields, shared by every command that records a run."""

import functools
import inspect
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

_PANEL = "Report"

EvidenceDir = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        envvar="NEXUS_EVIDENCE_DIR",
        show_default=".nexus/evidence",
        help="Where failed attempts are kept.",
    ),
]
RulesFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The project's own diagnosis rules.")
]


def _option(flag: str, metavar: str, help: str, *, from_environment: bool = True) -> Any:
    name = "NEXUS_" + flag.removeprefix("--").replace("-", "_").upper()
    envvar = name if from_environment else None
    return typer.Option(flag, metavar=metavar, help=help, envvar=envvar, rich_help_panel=_PANEL)


@dataclass(frozen=True)
class ReportOptions:
    task: Annotated[str | None, _option("--task", "NAME", "What the run is for.")] = None
    # NEXUS_RUN_ID is what Nexus tells a command, so a nested run must not take it as its own.
    run_id: Annotated[
        str | None,
        _option("--run-id", "ID", "Using an id again adds to that run.", from_environment=False),
    ] = None
    model: Annotated[str | None, _option("--model", "NAME", "The model.")] = None
    agent: Annotated[
        str | None,
        _option("--agent", "NAME", "The agent. A known name picks its reader; none uses none."),
    ] = None
    agent_version: Annotated[
        str | None, _option("--agent-version", "TEXT", "The agent's version.")
    ] = None
    label: Annotated[
        list[str] | None,
        _option(
            "--label",
            "KEY=VALUE",
            "Repeatable. Adds to NEXUS_LABELS, which is like a=1,b=2.",
            from_environment=False,
        ),
    ] = None
    detail: Annotated[
        list[str] | None,
        _option("--detail", "KEY=VALUE", "Repeatable. Kept in details.", from_environment=False),
    ] = None
    host: Annotated[str | None, _option("--host", "NAME", "The machine.")] = None
    repo: Annotated[str | None, _option("--repo", "OWNER/NAME", "The repository.")] = None
    branch: Annotated[str | None, _option("--branch", "NAME", "The branch.")] = None
    commit: Annotated[str | None, _option("--commit", "SHA", "The commit.")] = None
    pr_number: Annotated[int | None, _option("--pr-number", "N", "The pull request.")] = None
    ci_url: Annotated[str | None, _option("--ci-url", "URL", "The CI job's page.")] = None
    comment: Annotated[
        bool,
        typer.Option(
            "--comment", help="Put the run's card on its pull request.", rich_help_panel=_PANEL
        ),
    ] = False

    def fields(self) -> dict[str, Any]:
        """The fields that were stated, other than the run id. Raises `ValueError`."""
        stated = vars(self) | {"run_id": None, "comment": None}
        from_environment = filter(str.strip, os.environ.get("NEXUS_LABELS", "").split(","))
        stated["labels"] = _pairs("NEXUS_LABELS", from_environment)
        stated["labels"] |= _pairs("--label", stated.pop("label") or ())
        stated["details"] = _pairs("--detail", stated.pop("detail") or ())
        return {name: value for name, value in stated.items() if value not in (None, "", {})}


def with_report_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a Typer command these options, which it receives as `report: ReportOptions`."""
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "report"]
    shared = inspect.signature(ReportOptions).parameters

    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        report = ReportOptions(**{name: given.pop(name) for name in shared})
        command(report=report, **given)

    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared.values())]
    vars(wrapper)["__signature__"] = inspect.Signature(parameters)
    wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
    return wrapper


def _pairs(source: str, entries: Iterable[str]) -> dict[str, str]:
    pairs = {}
    for place, entry in enumerate(entries, 1):
        key, equals, value = entry.partition("=")
        if not (equals and key.strip()):
            raise ValueError(f"{source} takes KEY=VALUE, and number {place} is not of that form")
        pairs[key.strip()] = value.strip()
    return pairs
