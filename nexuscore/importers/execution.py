"""The execution file of claude-code-action: Claude Code's events, as one JSON list."""

from collections.abc import Iterator
from functools import partial

from nexuscore.agents.claude import ClaudeCode
from nexuscore.agents.listener import readers
from nexuscore.agents.report import session_report, within_step_limit
from nexuscore.agents.session import joined
from nexuscore.agents.steps import Span
from nexuscore.agents.summary import AgentSummary
from nexuscore.agents.transcript import Launch
from nexuscore.foreign_json import moment
from nexuscore.importers.json_values import first_object, objects
from nexuscore.importers.source import Item, Note, Record, Source
from nexuscore.redaction import environment_secrets, redact_sensitive_text

NAME = "Claude Code execution files"


def recognises(source: Source) -> bool:
    first = first_object(source)
    return "session_id" in first and ClaudeCode.recognises(first)


def read(source: Source, launch: Launch | None = None) -> Iterator[Item]:
    """With `launch`, the session's transcript is looked for too, as it has the steps' times."""
    first, last_at = first_object(source), None
    reader = next((each for each in readers().values() if each.recognises(first)), ClaudeCode)()
    for item in objects(source):
        if isinstance(item, Record):
            reader.read_event(item.report, "stdout")
            last_at = moment(item.report.get("timestamp")) or last_at
        else:
            yield Note(item.message, item.line)
    output, transcript = reader.summary, None
    for step in output.steps:
        # The reader took them for live output, and gave them the present time.
        step.started_at = step.finished_at = None
    if launch and output.session_id and reader.transcript:
        transcript = next(iter(reader.transcript.candidates(launch, output.session_id)), None)
        last_at = None
    if transcript:
        transcript.refresh()
    summary = joined(output, transcript, since=0)
    if not source.options.with_commands:
        summary.steps.forget_summaries()
    span = _span(summary, last_at or source.path.stat().st_mtime)
    redact = partial(redact_sensitive_text, known_secrets=environment_secrets())
    report = session_report(reader.name, summary, span, redact)
    if not reader.is_certain:
        # Another program's imitation of these events.
        report |= {"agent": None, "task": source.path.stem}
    yield Record(
        report | {"attempts": [*map(within_step_limit, report["attempts"])]}, is_partial=True
    )


def _span(summary: AgentSummary, ended_at: float) -> Span:
    ms = summary.facts.get("duration_ms")
    return None if ms is None else ended_at - ms / 1000, ended_at
