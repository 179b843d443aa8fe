"""Decide what follows an attempt: a check, a resume, a restart, a failover or the end.

Everything here is pure. It reads the stage's options and the results so far, and nothing else.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from nexuscore.agents.listener import readers
from nexuscore.agents.summary import AgentSummary
from nexuscore.core.retry.policy import Decision, Failure, decide
from nexuscore.supervisor.result import (
    FAILED_CHECK,
    NO_CHANGES,
    AttemptResult,
    Resumption,
    Start,
    last_call,
    spent_usd,
)
from nexuscore.supervisor.stage import Stage, is_an_agent, resumed

_GO_ON = "You were interrupted. Continue the task from where you stopped; do not redo what is done."
_ANSWER_AGAIN = "Your answer could not be used. Give it again, in the form asked for. The problem:"
_MEND = "Your work did not pass its check. Fix the cause, without weakening the check."
_MAX_FEEDBACK_CHARS = 8000
_COST_LIMIT = "the cost limit is reached"
_NOT_ASKED = (
    "starting again could repeat what the command has done. "
    "The error is temporary: if that is harmless, give --max-retries"
)


class NextStep(NamedTuple):
    start: Start | None = None
    """The next attempt, if there is one. With a resumption it resumes, and otherwise it starts."""
    decision: Decision | None = None
    """After a failure, the action that is recorded, and the wait."""


def next_step(stage: Stage, results: Sequence[AttemptResult], *, chance: float = 0) -> NextStep:
    """`chance`, from 0 to 1, is how much of the jitter to add to a wait."""
    last = results[-1]
    if not isinstance(failure := last.verdict, Failure):
        is_unchecked = stage.options.verify and not (last.verdict or last.start.is_check)
        return NextStep(Start(*last.start[:2], is_check=True) if is_unchecked else None)
    if last.was_stopped:
        return NextStep(None, Decision("abort"))
    if last.start.is_check:
        return _after_check(stage, results)
    step = _after_failure(stage, results, failure, chance)
    is_unchanged = failure.diagnosis.rule == NO_CHANGES
    return _after_check(stage, results) if is_unchanged and not step.start else step


def _after_failure(
    stage: Stage, results: Sequence[AttemptResult], failure: Failure, chance: float
) -> NextStep:
    call = last_call(results)
    start = call[-1].start
    retried = [each.diagnosis.error_class for each in call[:-1] if each.diagnosis]
    has_fallback = not start.round and start.alternative + 1 < len(stage.commands)

    def decided(failure: Failure) -> Decision:
        more = {"has_fallback": has_fallback, "optional": stage.optional}
        return decide(failure, stage.policy, retried, chance=chance, **more)

    decision = decided(failure)
    if decision.action == "retry":
        resumption = _resumption(stage, call, failure)
        obstacle = None if resumption else why_not_restart(stage, call)
        if not (obstacle := _COST_LIMIT if _is_over_cost(stage, results) else obstacle):
            return NextStep(
                start._replace(number=start.number + 1, resumption=resumption), decision
            )
        decision = decided(replace(failure, obstacle=obstacle))
    return NextStep(Start(start.alternative + 1) if decision.continues else None, decision)


def _resumption(stage: Stage, call: Sequence[AttemptResult], failure: Failure) -> Resumption | None:
    """The session to continue, so that its work is neither paid for nor done twice."""
    last, summary = call[-1], call[-1].summary
    if stage.options.retry_mode == "rerun":
        return last.start.resumption
    if last.could_not_resume or (summary and summary.is_rewound):
        return None
    if not (summary and summary.session_id and _got_somewhere(summary)):
        return last.start.resumption
    is_unusable = failure.diagnosis.error_class == "invalid_output"
    prompt = f"{_ANSWER_AGAIN} {failure.diagnosis.cause}" if is_unusable else _GO_ON
    resumption = Resumption(summary.session_id, prompt)
    return resumption if resumed(last.command, resumption) else None


def _got_somewhere(summary: AgentSummary) -> bool:
    if summary.steps:
        return any(step.type == "tool" or step.status == "succeeded" for step in summary.steps)
    return any(tokens.output for tokens in summary.tokens.values())


def why_not_restart(stage: Stage, call: Sequence[AttemptResult]) -> str | None:
    """A command starts again only if that is known to be harmless, or was asked for."""
    options, failure = stage.options, call[-1].verdict
    if options.retry_mode == "rerun" or not isinstance(failure, Failure):
        return None
    if change := next(filter(None, (each.lasting_change for each in call)), None):
        return f"it has {change}, which a retry would repeat (--retry-mode rerun allows that)"
    if is_an_agent(call[-1].command) and all(map(_called_no_tool, call)):
        return None
    is_asked = options.allows_restart(failure.diagnosis.error_class, was_killed=failure.killed)
    return None if is_asked else _NOT_ASKED


def _called_no_tool(result: AttemptResult) -> bool:
    """Seeing no tool call is not enough, as an agent's output need not show them."""
    if not (summary := result.summary) or summary.steps.of_type("tool"):
        return False
    if result.has_transcript:
        return True
    return not _got_somewhere(summary) and (summary.turns in (0, 1) or _prints_its_steps(result))


def _prints_its_steps(result: AttemptResult) -> bool:
    """An agent that keeps no transcript has only its output in which to tell of them."""
    return bool(result.agent) and readers()[result.agent or ""].transcript is None


def _after_check(stage: Stage, results: Sequence[AttemptResult]) -> NextStep:
    """Hand the failed check back to the agent, if a further round can help."""
    failed, work = results[-1], last_call(results)[-1]
    found, session_id = failed.diagnosis, work.summary and work.summary.session_id
    assert found
    if work.start.round >= stage.options.verify_rounds:
        reason = ""
    elif found.rule not in (FAILED_CHECK, NO_CHANGES):
        reason = "the check ran out of time" if failed.exit.timed_out else "the check cannot run"
    elif found.error_class == "tool_denied":
        reason = "the agent was denied its tools and changed nothing"
    elif _is_over_cost(stage, results):
        reason = _COST_LIMIT
    elif not session_id:
        reason = "the agent's session was not found"
    else:
        # The check's output is redacted already. Its end says most.
        output = failed.output[-_MAX_FEEDBACK_CHARS:] if failed.start.is_check else ""
        resumption = Resumption(session_id, f"{_MEND}\n\n{found.cause}\n\n{output}".rstrip())
        start = Start(work.start.alternative, work.start.round + 1, resumption=resumption)
        return NextStep(start, Decision("failover"))
    return NextStep(None, Decision("skip" if stage.optional else "abort", reason=reason))


def _is_over_cost(stage: Stage, results: Sequence[AttemptResult]) -> bool:
    limit = stage.options.max_cost
    return limit is not None and (spent_usd(results) or 0) >= limit
