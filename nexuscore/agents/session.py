"""Join a session's output with its transcript, and add several sessions up."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from nexuscore.agents.steps import Steps, Tokens, total
from nexuscore.agents.summary import AgentSummary
from nexuscore.agents.transcript import Transcript


def joined(output: AgentSummary, transcript: Transcript | None, *, since: float) -> AgentSummary:
    """The output knows best how it ended, and the transcript what happened on the way."""
    if not transcript:
        return with_totals(output)
    record = transcript.summary
    own = [step for step in record.steps if not 0 < step.at < since]
    if not transcript.shows_retries:
        own += [step for step in output.steps if step.will_retry]
    summary = replace(
        output,
        version=output.version or record.version,
        model=record.model if "/" in (output.model or "/") and record.model else output.model,
        session_id=output.session_id or record.session_id,
        cwd=transcript.cwd,
        answer=record.answer if output.answer is None and own else output.answer,
        is_unfinished=output.is_unfinished or record.is_unfinished,
        is_rewound=record.is_rewound,
        pull_request=record.pull_request,
        steps=Steps(own) if own else output.steps,
    )
    if transcript.shows_retries and own:
        summary.internal_retries = sum(step.will_retry for step in own)
    if any(0 < step.at < since for step in record.steps):
        # After a resume, an agent's totals include the earlier turns.
        summary.tokens, summary.cost_usd, summary.turns = {}, None, None
    elif any(step.session_id for step in own):
        # Its totals leave out the subagents that are sessions of their own.
        summary.tokens = {}
    elif not summary.tokens:
        summary.tokens = record.tokens
    return with_totals(summary)


def with_outcome(
    summary: AgentSummary, transcript: Transcript | None, *, is_command: bool
) -> AgentSummary:
    """For a session that is over, and whose output did not say how it ended."""
    error = summary.error or (transcript.summary.error if transcript else None)
    if is_command and summary.answer:
        return summary
    if is_command or summary.answer is not None:
        return replace(summary, error=error)
    last_call = summary.steps.last_error()
    error = error or summary.printed_error
    if last_call and not error:
        error = last_call.error or "The last model call failed"
    is_cut_short = bool(transcript) and not error
    return replace(summary, error=error, is_unfinished=summary.is_unfinished or is_cut_short)


def combined(sessions: Sequence[AgentSummary]) -> AgentSummary | None:
    """Their steps and figures together, with the outcome of the last."""
    if len(sessions) <= 1:
        return sessions[0] if sessions else None
    last, steps = sessions[-1], []
    tokens: dict[str | None, Tokens] = defaultdict(Tokens)
    for each in sessions:
        for step in each.steps:
            name = step.name or (each.model if step.type == "model" else None)
            session_id = step.session_id or (None if each is last else each.session_id)
            steps.append(replace(step, name=name, session_id=session_id))
        for model, used in each.tokens.items():
            tokens[model or each.model] += used
    addresses = (each.pull_request for each in reversed(sessions))
    return replace(
        last,
        sessions=sessions,
        steps=Steps(sorted(steps, key=lambda step: step.at)),
        tokens=dict(tokens),
        cost_usd=None,
        turns=total(*(each.turns for each in sessions)),
        internal_retries=total(*(each.internal_retries for each in sessions)),
        denied_tools=list(dict.fromkeys(tool for each in sessions for tool in each.denied_tools)),
        pull_request=next(filter(None, addresses), None),
        facts={},
    )


def with_totals(summary: AgentSummary) -> AgentSummary:
    """With its steps in order, and what the agent did not add up itself taken from them."""
    steps = Steps(sorted(summary.steps, key=lambda s: (s.at, s.at and s.type == "tool")))
    calls = [step for step in steps.of_type("model") if step.status == "succeeded"]
    summary = replace(summary, steps=steps)
    if not any(tokens.input for tokens in summary.tokens.values()) and steps.tokens_by_model():
        summary.tokens, summary.cost_usd = steps.tokens_by_model(), summary.cost_usd or None
    if calls:
        # An agent's own count can be of something else, such as its tools' results.
        summary.turns = len(calls)
    denied = [step.name or "a tool" for step in steps if step.status == "denied"]
    summary.denied_tools = list(dict.fromkeys([*summary.denied_tools, *denied]))
    return summary
