"""Agent CLIs' telemetry. A session is one run, and its records are kept as the spans of a trace."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from nexuscore.agents.listener import readers
from nexuscore.agents.reader import Reader
from nexuscore.agents.report import session_report, step_list
from nexuscore.agents.session import with_totals
from nexuscore.agents.steps import digest_of
from nexuscore.agents.telemetry import Observation, Record, summary_of
from nexuscore.diagnosis import diagnose
from nexuscore.redaction import holds_credential
from nexuscore.reporting.wire import MAX_SUMMARY_CHARS
from runs.traces.conventions import error_of, redacted, run_fields, short
from runs.traces.spans import SentSpan, Span

# A transcript says more than telemetry does, so of two that end together it gets the last word.
_BEHIND_A_TRANSCRIPT_MS = 10_000
_MAX_ERROR_CHARS = 2000
_MAX_ID_CHARS = 150
_BLANK = vars(Observation("end", -1))


class NoSession(ValueError):
    """A record tells of a call, and does not say in which session."""


def agent_behind(sent: SentSpan) -> type[Reader] | None:
    names = (sent.resource.get("service.name"), sent.scope)
    return next(
        (r for r in readers().values() if any(n in r.telemetry_sources for n in names)), None
    )


def read_record(agent: type[Reader], sent: SentSpan) -> tuple[str, Span] | None:
    """The id of its session's trace, and what is kept of it. Most records tell nothing."""
    attributes = {**sent.resource, **sent.exception, **sent.attributes}
    session_id = str(attributes.get(agent.session_attribute, ""))
    error = (error_of(sent) or {}).get("message", "") if sent.status == "error" else None
    started_at = None if sent.is_log else sent.start_us / 1e6
    seen = agent.observe(Record(sent.name, sent.end_us / 1e6, started_at, error, attributes))
    if not seen:
        return None
    if not 0 < len(session_id) <= _MAX_ID_CHARS or holds_credential(session_id):
        raise NoSession(
            f"an agent's record needs {agent.session_attribute}, of at most {_MAX_ID_CHARS} "
            "characters and with no credential"
        )
    keeps_commands = str(attributes.get("nexus.with_commands")).lower() == "true"
    seen = replace(
        seen,
        name=seen.name and short(seen.name),
        key=seen.key and digest_of(seen.key, session_id),
        tier=seen.tier and short(seen.tier),
        tokens=list(seen.tokens) or (),
        error=seen.error and redacted(seen.error)[:_MAX_ERROR_CHARS],
        summary=redacted(seen.summary)[:MAX_SUMMARY_CHARS]
        if keeps_commands and seen.summary
        else None,
    )
    run = run_fields(attributes) | {"agent": agent.name, "session_id": session_id}
    for name, key in (("agent_version", agent.version_attribute), ("task", "nexus.task")):
        run[name] = short(str(attributes.get(key, "")))
    facts = {n: value for n, value in vars(seen).items() if n == "type" or value != _BLANK[n]}
    span_id = sent.span_id or _hash(f"{facts} {attributes.get('event.sequence')}")[:16]
    return _hash(session_id)[:32], Span(
        span_id, sent.start_us, sent.end_us, run=run, observed=facts
    )


def is_session(spans: Mapping[str, Span]) -> bool:
    return any(span.observed for span in spans.values())


def report_of_session(spans: Mapping[str, Span], *, gave_up: bool) -> dict[str, Any] | None:
    """From the session's latest records. Ingestion adds its steps to those that came before."""
    kept = sorted((s for s in spans.values() if s.observed), key=lambda s: (s.end_us, s.span_id))
    observations = [Observation(**span.observed) for span in kept]
    summary, has_ended = summary_of(observations)
    if not summary.steps:
        return None
    if failure := summary.steps.last_error():
        has_ended |= not diagnose(message=failure.error or "").retryable
    run = {name: value for span in kept for name, value in span.run.items() if value}
    summary.session_id, summary.version = run.pop("session_id"), run.pop("agent_version", None)
    span = min(each.started_at or each.at for each in observations), observations[-1].at
    report = session_report(run["agent"], with_totals(summary), span, str)
    report["attempts"][0]["steps"] = list(_steps_of(observations, summary.model))
    report["revision"] -= _BEHIND_A_TRANSCRIPT_MS
    if not (has_ended or gave_up):
        for each in (report, *report["attempts"]):
            each |= {"status": "running", "finished_at": None, "error": None}
    is_interactive = any(each.is_interactive for each in observations)
    if is_interactive:
        report["warnings"] = []
    fields = {name: value for name, value in run.items() if name not in ("service", "environment")}
    return report | fields | {"labels": {"interactive": str(is_interactive).lower()}}


def _steps_of(observations: list[Observation], model: str | None) -> Iterator[dict[str, Any]]:
    """Logs and spans tell of the same calls, but either may lack some."""
    for signal in ("spans", "logs"):
        summary, _ = summary_of(o for o in observations if o.is_span == (signal == "spans"))
        steps = step_list(with_totals(summary), str, model)
        yield from (step | {"signal": signal} for step in steps)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
