"""Count an agent's session once, when it arrives both wrapped and by transcript or telemetry."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from nexuscore.reporting.wire import SESSION_RUN, Usage
from runs.access.models import Project
from runs.facts import digest
from runs.models import LogArtifact, RunTag
from runs.records import FILLED_IN, LOGS_EXPIRED, RunRecord, load_records
from runs.steps import STEP_COUNTS

_COST = ("cost_usd", "cost_estimated")
_FILLABLE = (*Usage.model_fields, "model", STEP_COUNTS)


def sessions_of(record: RunRecord) -> set[str]:
    return {a.stated["session_id"] for a in record.attempts.values() if "session_id" in a.stated}


def session_read_as(record: RunRecord) -> str | None:
    """The session, if this run was read from its transcript or telemetry."""
    session_id = record.run.run_id.removeprefix(SESSION_RUN)
    is_read = session_id != record.run.run_id and sessions_of(record) == {session_id}
    return session_id if is_read else None


class WrappedRuns:
    """The wrapped runs that hold a session. `known` has each run's one record, and gains these."""

    def __init__(
        self, project: Project, sent: Sequence[RunRecord], known: dict[str, RunRecord]
    ) -> None:
        self._by_session: dict[str, dict[str, RunRecord]] = defaultdict(dict)
        if digests := [digest("session", s) for s in filter(None, map(session_read_as, sent))]:
            tags = RunTag.objects.filter(project=project, digest__in=digests)
            runs = project.runs.filter(pk__in=list(tags.values_list("run", flat=True)))
            others = [run for run in runs if run.run_id not in known]
            for record in load_records(others, logs=LogArtifact.objects.all()):
                known[record.run.run_id] = record
        for record in known.values():
            self.add(record)

    def add(self, record: RunRecord) -> None:
        for session_id in () if session_read_as(record) else sessions_of(record):
            self._by_session[session_id][record.run.run_id] = record

    def holding(self, session_id: str | None) -> list[RunRecord]:
        return list(self._by_session.get(session_id or "", {}).values())


def fill_gaps(wrapped: Iterable[RunRecord], session: RunRecord) -> bool:
    """Give a wrapped attempt what it lacks. A session that spans several cannot be shared out."""
    [source, *_] = session.attempts.values()
    session_id = source.stated["session_id"]
    attempts = (item for record in wrapped for item in record.attempts.values())
    targets = [item for item in attempts if item.stated.get("session_id") == session_id]
    if len(targets) != 1 or targets[0].attempt.status == "running":
        return False
    [target] = targets
    revision, *filled = target.stated.get(FILLED_IN, [0])
    if target.stated.get("resumed") or session.run.revision < revision:
        return False
    own = target.stated.keys() - set(filled)
    own |= set(_COST) if "cost_usd" in own else set()
    if "input_tokens" in own:
        own |= {name for name in _FILLABLE if name.endswith("_tokens")}
    gaps = {name: source.stated[name] for name in _FILLABLE if name in source.stated.keys() - own}
    if gaps.items() <= target.stated.items():
        return False
    target.stated.update(gaps | {FILLED_IN: [session.run.revision, *sorted({*filled, *gaps})]})
    if STEP_COUNTS in gaps and LOGS_EXPIRED not in target.stated:
        target.attempt.steps = source.attempt.steps
    target.unsaved = True
    return True
