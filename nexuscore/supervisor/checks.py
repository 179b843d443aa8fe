"""Check that a command did its work, and say whose fault it is if the check fails."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from nexuscore.agents.listener import NONE
from nexuscore.diagnosis import Diagnosis
from nexuscore.diagnosis.result import MAX_CAUSE_CHARS
from nexuscore.lazy import regex
from nexuscore.supervisor.options import StageOptions
from nexuscore.supervisor.result import (
    FAILED_CHECK,
    NO_CHANGES,
    OWN_RULE,
    AttemptResult,
    denied_tools,
    last_call,
)
from nexuscore.supervisor.stage import Stage

VERIFY_STAGE = "verify"

CountChanges = Callable[[AttemptResult], int | None]

# What a shell, Python, make or npm says when the program that the check names does not exist.
_NOT_STARTED = regex(
    r"^(?:(?:/bin/)?sh: (?:-c: )?(?:line )?(?:\d+: )?"
    r"(?:.*(?:not found|Permission denied|No such file or directory)|[Ss]yntax error.*)"
    r"|\S*python[\d.]*: (?:No module named \S+|can't open file .*)"
    r"|make: \*\*\* No (?:rule to make target '[^']*'\.|targets specified).*"
    r"|npm (?:error|ERR!) Missing script: .*)$",
    re.MULTILINE,
)
# A check that has printed more than this has run, and what is missing is the work's affair.
_MOST_LINES_UNSTARTED = 12


def check_stage(
    stage: Stage, results: Sequence[AttemptResult], count: CountChanges, cwd: Path
) -> Stage:
    """The stage that runs `--verify` in `cwd`, on the work in `results`."""
    command, options = stage.commands[0], stage.options
    # The check runs code that the agent wrote.
    env = {n: v for n, v in (command.env or os.environ).items() if n != "NEXUS_TOKEN"}
    check = replace(command, argv=options.verify or (), cwd=cwd, env=env, has_other_limits=False)
    return Stage(
        commands=[replace(check, timeout_s=options.timeout or None)],
        options=StageOptions(kind="sandbox", max_retries=0),
        name=VERIFY_STAGE,
        echo=stage.echo,
        agent=NONE,
        review=partial(_review_check, results, count),
    )


def _review_check(
    results: Sequence[AttemptResult],
    count: CountChanges,
    check: AttemptResult,
    found: Diagnosis | None,
) -> Diagnosis | None:
    if found and check.exit.timed_out:
        cause = f"The check timed out after {check.command.timeout_s:g} s"
        return Diagnosis("timeout", cause, "runner.check_timeout")
    if not found or found.rule.startswith(OWN_RULE):
        return found
    is_short = check.output.count("\n") < _MOST_LINES_UNSTARTED
    if is_short and (said := _NOT_STARTED.search(check.stderr.text)):
        return Diagnosis("setup", said[0][:MAX_CAUSE_CHARS], "runner.not_started")
    error_class = _class_of_failure(results, count)
    return replace(found, error_class=error_class, rule=FAILED_CHECK, retry_after_s=None)


def expecting_changes(stage: Stage, results: Sequence[AttemptResult], count: CountChanges) -> Stage:
    """The stage, failing any attempt after `results` that would succeed with no file changed."""

    def review(result: AttemptResult, found: Diagnosis | None) -> Diagnosis | None:
        if (found := stage.review(result, found)) or count(result):
            return found
        denied = ", ".join(denied_tools([*results, result]))
        cause = "No file was changed" + (denied and f"; the agent was denied {denied}")
        return Diagnosis(_class_of_failure([*results, result], count), cause, NO_CHANGES)

    return replace(stage, review=review)


def _class_of_failure(results: Sequence[AttemptResult], count: CountChanges) -> str:
    """Good runs have denials too. They explain a failure only if nothing got changed."""
    if not denied_tools(results):
        return "not_done"
    if (changed := count(last_call(results)[-1])) is None:
        # Outside a repository, any tool that worked may have changed something.
        steps = (step for each in last_call(results) if each.summary for step in each.summary.steps)
        changed = sum(step.type == "tool" and step.status == "succeeded" for step in steps)
    return "not_done" if changed else "tool_denied"
