"""The options that commands share, and the decorator that turns them into flags."""

import functools
import inspect
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic.fields import FieldInfo

from nexuscore.cli.messages import say, usage_errors
from nexuscore.options import SWITCH, Options, flag_of, form_of
from nexuscore.reporting.recorder import LogChoice
from nexuscore.reporting.schedule import Schedule
from nexuscore.reporting.wire import MAX_LABELS

IgnorePolicy = Annotated[
    bool, typer.Option("--ignore-policy", help="Neither fetch nor follow the server's policy.")
]
WithCommands = Annotated[
    bool,
    typer.Option("--with-commands", help="Also send the commands and paths of agents' tools."),
]
EvidenceDir = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        envvar="NEXUS_EVIDENCE_DIR",
        help="Where failed attempts are kept; .nexus/evidence by default.",
    ),
]
RulesFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The project's own diagnosis rules.")
]


def _option(flag: str, metavar: str, help: str, *, from_environment: bool = True) -> Any:
    name = "NEXUS_" + flag.removeprefix("--").replace("-", "_").upper()
    envvar = name if from_environment else None
    return typer.Option(flag, metavar=metavar, help=help, envvar=envvar)


def _check_pr_number(context: typer.Context, text: str | None) -> str | None:
    """A workflow's expression often gives `false` or `null` where there is no pull request."""
    if text is None or re.fullmatch("[0-9]{1,12}", number := text.strip().removeprefix("#")):
        return text and number
    source = context.get_parameter_source("pr_number")
    if source is None or source.name != "ENVIRONMENT":
        raise typer.BadParameter("pr_number must be a whole number, from 0")
    say("NEXUS_PR_NUMBER is not a number, and is left out")
    return None


def _check_schedule(context: typer.Context, text: str | None) -> str | None:
    try:
        if text:
            Schedule.parse(text)
    except ValueError as error:
        source = context.get_parameter_source("schedule")
        if source is None or source.name != "ENVIRONMENT":
            raise typer.BadParameter(str(error)) from None
        say(f"NEXUS_SCHEDULE is left out: it {error}")
        return None
    return text


CronSchedule = Annotated[
    str | None,
    typer.Option(
        "--schedule",
        metavar="CRON",
        help="When the task runs, so that a missed run is noticed. In UTC, or after TZ=Area/City.",
        envvar="NEXUS_SCHEDULE",
        callback=_check_schedule,
    ),
]
PrNumber = Annotated[
    str | None,
    typer.Option(
        "--pr-number",
        metavar="N",
        help="The pull request.",
        envvar="NEXUS_PR_NUMBER",
        callback=_check_pr_number,
    ),
]


@dataclass(frozen=True)
class ReportOptions:
    task: Annotated[str | None, _option("--task", "NAME", "What the run is for.")] = None
    schedule: CronSchedule = None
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
    pr_number: PrNumber = None
    ci_url: Annotated[str | None, _option("--ci-url", "URL", "The CI job's page.")] = None
    logs: Annotated[
        LogChoice, _option("--logs", "failed|all|none", "Whose output is uploaded.")
    ] = "failed"
    comment: Annotated[
        bool,
        typer.Option("--comment", help="Put the run's card on its pull request."),
    ] = False

    def fields(self, *, warn: Callable[[str], object]) -> dict[str, Any]:
        """The stated fields but the run id. A bad flag is a `ValueError`; a bad variable warns."""
        stated = vars(self) | dict.fromkeys(("run_id", "logs", "comment"))
        stated["pr_number"] = self.pr_number and int(self.pr_number)
        own = _pairs("--label", stated.pop("label") or ())
        stated["labels"] = _environment_labels(own, warn) | own
        stated["details"] = _pairs("--detail", stated.pop("detail") or ())
        return {name: value for name, value in stated.items() if value not in (None, "", {})}


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a Typer command a flag for each field of its `ReportOptions` and `Options`."""
    own = inspect.signature(command).parameters.values()
    groups = {p.name: p.annotation for p in own if _is_group(p.annotation)}
    flags = {name: _flags(group) for name, group in groups.items()}

    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        with usage_errors():
            for name, group in groups.items():
                given[name] = _filled(group, {p.name: given.pop(p.name) for p in flags[name]})
        command(**given)

    parameters = [each.replace(kind=p.KEYWORD_ONLY) for p in own for each in flags.get(p.name, [p])]
    vars(wrapper)["__signature__"] = inspect.Signature(parameters)
    wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
    return wrapper


def _is_group(annotation: object) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, ReportOptions | Options)


def _flags(group: Any) -> list[inspect.Parameter]:
    if group is ReportOptions:
        return list(inspect.signature(group).parameters.values())
    return [_flag(name, field) for name, field in group.model_fields.items()]


def _flag(name: str, field: FieldInfo) -> inspect.Parameter:
    """Its value stays text, or None if it is not given, for the model to check."""
    form, default = form_of(field), f"  [default: {field.default}]" if field.default else ""
    option = typer.Option(
        f"--{flag_of(name, field)}",
        metavar=form.metavar or None,
        help=f"{field.description}{default}",
        show_default=False,
    )
    kind = bool if form is SWITCH else list[str] if form.is_repeatable else str
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _filled(group: Any, given: dict[str, Any]) -> Any:
    if group is ReportOptions:
        return ReportOptions(**given)
    fields = group.model_fields
    values = {n: form_of(fields[n]).parse(text) for n, text in given.items() if text is not None}
    return group.of(values, as_flags=True)


def _environment_labels(own: dict[str, str], warn: Callable[[str], object]) -> dict[str, str]:
    labels: dict[str, str] = {}
    entries = filter(str.strip, os.environ.get("NEXUS_LABELS", "").split(","))
    for place, entry in enumerate(entries, 1):
        try:
            label = _pairs("NEXUS_LABELS", [entry])
        except ValueError:
            warn(f"entry {place} of NEXUS_LABELS is not KEY=VALUE, and is left out")
            continue
        if len(labels | label | own) > MAX_LABELS:
            warn(f"a run has at most {MAX_LABELS} labels, so NEXUS_LABELS is cut at entry {place}")
            break
        labels |= label
    return labels


def _pairs(source: str, entries: Iterable[str]) -> dict[str, str]:
    pairs = {}
    for place, entry in enumerate(entries, 1):
        key, equals, value = entry.partition("=")
        if not (equals and key.strip()):
            raise ValueError(f"{source} takes KEY=VALUE, and number {place} is not of that form")
        pairs[key.strip()] = value.strip()
    return pairs
