"""`nexus explain`: the diagnosis of a saved log."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from nexuscore.cli.messages import usage_errors
from nexuscore.core.retry.policy import RetryPolicy
from nexuscore.diagnosis import Diagnosis, Rule, diagnose, local_rules
from nexuscore.diagnosis.rule import advice_for
from nexuscore.redaction import Redactor
from nexuscore.taxonomy import ERROR_CLASSES, Kind

_MAX_BYTES = 50_000_000
_NO_RULE = "none matched, but the cause resembles others of this class"


def command(
    file: Annotated[
        typer.FileBinaryRead,
        typer.Argument(metavar="FILE", help="A saved log. Without one, or for -, standard input."),
    ] = "-",  # type: ignore[assignment]  # Typer opens it.
    exit_code: Annotated[
        int | None, typer.Option(metavar="N", help="The command's exit code, if you know it.")
    ] = None,
    kind: Annotated[Kind | None, typer.Option(help="The kind of work that failed.")] = None,
    agent: Annotated[
        str, typer.Option(metavar="NAME", help="The agent whose exit code that is.")
    ] = "",
    rules: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The project's own diagnosis rules.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Name the error that ended a command, and say what to do next.

    A log is UTF-8, of at most 50 MB; otherwise this exits with 2. The JSON has class, likely, name,
    family, action, retryable, retry_after_s, cause, line, rule and advice.
    """
    with usage_errors():
        own_rules = local_rules(rules)
        text = _read(file)
        if not text.strip() and exit_code is None:
            raise ValueError(f"{file.name} is empty. Give a log, or at least --exit-code.")
    found = diagnose(stderr=text, exit_code=exit_code, kind=kind, rules=own_rules, command=agent)
    facts = _facts(found, own_rules)
    typer.echo(json.dumps(facts, indent=2) if as_json else _table(facts))


def _read(file: typer.FileBinaryRead) -> str:
    if file.isatty():
        raise ValueError("Name a file, or pipe a log in: some-command 2>&1 | nexus explain")
    data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise ValueError(f"{file.name} is over {_MAX_BYTES // 10**6} MB. Pass its end, with tail.")
    if b"\0" in data[:8]:
        raise ValueError(f"{file.name} is UTF-16 or not text. Save it as UTF-8 first.")
    return data.decode(errors="replace")


def _facts(diagnosis: Diagnosis, own_rules: tuple[Rule, ...]) -> dict[str, Any]:
    error_class, wait_s = ERROR_CLASSES[diagnosis.error_class], diagnosis.retry_after_s
    action, advice = error_class.action, advice_for(error_class.id, diagnosis.rule, own_rules)
    if diagnosis.retryable and (wait_s or 0) > (max_delay := RetryPolicy().max_delay):
        action = "abort"
        advice = f"The wait is longer than --max-delay ({max_delay:g} s by default). {advice}"
    return {
        "class": error_class.id,
        "likely": diagnosis.is_likely,
        "name": error_class.name,
        "family": error_class.family,
        "action": action,
        "retryable": diagnosis.retryable,
        "retry_after_s": wait_s,
        "cause": Redactor.from_environment()(diagnosis.cause),
        "line": diagnosis.line,
        "rule": diagnosis.rule,
        "advice": advice,
    }


def _table(facts: dict[str, Any]) -> str:
    wait_s = facts["retry_after_s"]
    rows = {
        "Class": f"{facts['class']} (likely)" if facts["likely"] else facts["class"],
        "Means": f"{facts['name']} (family: {facts['family']})",
        "Action": facts["action"],
        "Wait": None if wait_s is None else f"{wait_s:,.10g} s, as the provider asked",
        "Cause": facts["cause"],
        "Line": facts["line"],
        "Rule": _NO_RULE if facts["likely"] else facts["rule"],
        "Next": facts["advice"],
    }
    return "\n".join(f"{label:<8}{value}" for label, value in rows.items() if value is not None)
