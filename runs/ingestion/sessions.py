"""Count an agent's session once, when it arrives both wrapped and by transcript or telemetry."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from nexuscore.reporting.wire import SESSION_RUN, Usage
from runs.access.models import Project
from runs.facts import digest
from runs.ingestion.store import forget_last_attempts, note_changes
from runs.models import LogArtifact, Run, RunTag
from runs.records import FILLED_IN, LOGS_EXPIRED, RunRecord, load_records
from runs.steps import STEP_COUNTS

_COST = ("cost_usd", "cost_estimated")
_FILLABLE = (*Usage.model_fields, "model", STEP_COUNTS)


def _sessions_of(record: RunRecord) -> set[str]:
    return {a.stated["session_id"] for a in record.attempts.values() if "session_id" in a.stated}


def _session_read_as(record: RunRecord) -> str | None:
    """The session, if this run was read from its transcript or telemetry."""
    session_id = record.run.run_id.removeprefix(SESSION_RUN)
    is_read = session_id != record.run.run_id and _sessions_of(record) == {session_id}
    return session_id if is_read else None


def count_sessions_once(
    project: Project, known: dict[str, RunRecord], changed: dict[str, RunRecord]
) -> dict[str, Run]:
    """Let each wrapped run replace its session's own run, and take from that what it lacks.

    `known` has the one record of each run that was reported, and gains the runs that share their
    sessions. `changed` has those to be saved. Returns the run that replaced each, by run id.
    """
    if not any(map(_sessions_of, known.values())):
        return {}
    _load_related(project, known)
    wrapped: dict[str | None, list[RunRecord]] = defaultdict(list)
    for record in known.values():
        for session_id in () if _session_read_as(record) else _sessions_of(record):
            wrapped[session_id].append(record)
    replaced = {}
    for run_id, record in known.items():
        holders = wrapped.get(_session_read_as(record))
        if not holders or _is_sealed(project, record):
            continue
        changed.pop(run_id, None)
        if not _is_sealed(project, holders[0]) and _fill_gaps(holders, record):
            changed[holders[0].run.run_id] = holders[0]
        replaced[run_id] = holders[0].run
    _remove(project, [known[run_id] for run_id in replaced])
    return replaced


def _load_related(project: Project, known: dict[str, RunRecord]) -> None:
    """The runs that were read from these runs' sessions, and those that wrapped them."""
    sessions = {session_id for record in known.values() for session_id in _sessions_of(record)}
    read_as = {SESSION_RUN + session_id for session_id in sessions} - known.keys()
    runs = list(project.runs.filter(run_id__in=read_as))
    if digests := [digest("session", s) for s in map(_session_read_as, known.values()) if s]:
        tags = RunTag.objects.filter(project=project, digest__in=digests)
        runs += project.runs.filter(pk__in=list(tags.values_list("run", flat=True)))
    others = [run for run in runs if run.run_id not in known]
    for record in load_records(others, logs=LogArtifact.objects.all()):
        known[record.run.run_id] = record


def _is_sealed(project: Project, record: RunRecord) -> bool:
    return bool(record.counted_as and project.is_sealed(record.counted_as.started_at))


def _remove(project: Project, records: Sequence[RunRecord]) -> None:
    """Remove sessions' own runs. Their telemetry stays, as more of it may come."""
    if facts := {record.run.pk: record.counted_as for record in records if record.counted_as}:
        note_changes(project, [(-1, each) for each in facts.values()])
        forget_last_attempts(project, {key for each in facts.values() for key in each.group_keys()})
        project.traces.filter(run__in=list(facts)).update(run=None)
        Run.objects.filter(pk__in=list(facts)).only("pk").delete()


def _fill_gaps(wrapped: Iterable[RunRecord], session: RunRecord) -> bool:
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
