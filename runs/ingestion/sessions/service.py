"""Take in a session's report or a wrapped run, and recount the runs that this touches."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import deepcopy
from datetime import datetime
from itertools import chain
from math import inf, isfinite

from django.db.models import Q

from nexuscore.reporting.wire import SESSION_RUN
from runs.access.models import Project
from runs.facts import digest
from runs.ingestion.classify import reclassify, rules_of
from runs.ingestion.merge import empty_record, merge
from runs.ingestion.parse import ParsedReport
from runs.ingestion.sessions import figures
from runs.ingestion.sessions.matching import PLAIN, TRANSCRIPT, add_rows, as_rows
from runs.ingestion.sessions.owners import Claim, assign, deeper_than
from runs.ingestion.store import derive_and_save, forget_last_attempts, locked, note_changes
from runs.models import Attempt, LogArtifact, Run, RunTag, Session, SessionStep
from runs.records import (
    INVOCATIONS,
    LOGS_EXPIRED,
    AttemptRecord,
    RunRecord,
    Stated,
    load_records,
    restore,
    sessions_of,
    time_of,
)
from runs.selectors.batches import chunked
from runs.steps import FIRST_CALL, STEP_FACTS, Step, epoch_ms, moment_of, without_summaries

# A call can be stamped a little after the end of the run that made it.
_LATE_CALL_MS = 60_000


def is_session_report(report: ParsedReport, run: Run | None) -> bool:
    """Whether it was read from a transcript or from telemetry, for the session's own run."""
    is_wrapped = report.invocation or (run and INVOCATIONS in run.stated)
    return not is_wrapped and bool(_session_named(report.run_id, report.attempts))


def _session_named(run_id: str, attempts: Iterable[AttemptRecord]) -> str | None:
    ids = [item.stated.get("session_id") for item in attempts]
    return ids[0] if len(ids) == 1 and run_id == f"{SESSION_RUN}{ids[0]}" else None


def _session_of(record: RunRecord) -> str | None:
    """The session whose own run this is."""
    if INVOCATIONS in record.run.stated:
        return None
    return _session_named(record.run.run_id, record.attempts.values())


def add_session_report(project: Project, report: ParsedReport) -> tuple[Run, bool]:
    """Return the run that has the session's calls, and whether it is new. Call it in `writing`."""
    return _Recount(project).add_report(report)


def recount_wrapped(project: Project, records: Sequence[RunRecord]) -> None:
    """For runs that have just been saved. Most share no session, which three queries show."""
    tags = {record.run.pk: _tags(record) for record in records}
    every = {tag for some in tags.values() for tag in some}
    runs_by_tag = _runs_by_tag(project, every)
    shared = {tag for tag in every if len(runs_by_tag[tag]) > 1}
    for ids in chunked(value for name, value in every if name == "session"):
        found = project.sessions.filter(session_id__in=ids).values_list("session_id", flat=True)
        shared |= {("session", each) for each in found}
    for digests in chunked(int(value) for name, value in every if name == "call"):
        calls = SessionStep.objects.filter(digest__in=digests)
        found_calls = calls.values_list("digest", "session__project")
        shared |= {("call", str(each)) for each, owner in found_calls if owner == project.pk}
    for record in records:
        if not shared.isdisjoint(tags[record.run.pk]):
            _Recount(project).add_wrapped(record.run)


Tag = tuple[str, str]


def _tags(record: RunRecord) -> set[Tag]:
    stated = [item.stated for item in record.attempts.values()]
    calls = {("call", str(each[FIRST_CALL])) for each in stated if FIRST_CALL in each}
    return calls | {("session", name) for each in stated for name in sessions_of(each)}


def _runs_by_tag(project: Project, tags: Iterable[Tag]) -> dict[Tag, set[int]]:
    by_digest = {digest(*tag): tag for tag in tags}
    found: dict[Tag, set[int]] = defaultdict(set)
    for digests in chunked(by_digest):
        rows = RunTag.objects.filter(project=project, digest__in=digests)
        for key, run in rows.values_list("digest", "run_id"):
            found[by_digest[key]].add(run)
    return found


class _Recount:
    """The work for one arrival, with the runs and sessions that it has loaded."""

    def __init__(self, project: Project) -> None:
        self.project, self.rules = project, rules_of(project)
        self.records: dict[str, RunRecord] = {}
        self.sessions: dict[str, Session] = {}
        # The stored steps whose owner may have changed.
        self.rows: dict[int, SessionStep] = {}
        self._as_loaded: dict[str, object] = {}

    def add_report(self, report: ParsedReport) -> tuple[Run, bool]:
        [sent] = report.attempts
        session_id = sent.stated["session_id"]
        self._load_runs_of(sessions_of(sent.stated), since_ms=inf)
        if report.run_id not in self.records:
            self._load(self.project.runs.filter(run_id=report.run_id))
        session = self._session(session_id)
        record = self._own_record(session) or empty_record(self.project, report)
        self.records[report.run_id] = record
        was_stored = bool(record.run.pk)
        steps = figures.with_costs(sent.sent_steps, sent.stated)
        if any(LOGS_EXPIRED in item.stated for item in record.attempts.values()):
            steps = without_summaries(steps)
        self._add_steps(session, steps, sent.stated, report.received_at)
        _prepare_merge(record, report, steps)
        merge(record, report, rules=self.rules)
        keeper = self._settle()
        if record.run.pk:
            return record.run, not was_stored
        return keeper, False

    def add_wrapped(self, run: Run) -> None:
        self._load([run])
        record = self.records[run.run_id]
        self._load_tagged(tag for tag in _tags(record) if tag[0] == "call")
        names = {value for name, value in _tags(record) if name == "session"}
        self._load_runs_of(names, since_ms=inf)
        for session in self.project.sessions.filter(session_id__in=names):
            self.sessions.setdefault(session.session_id, session)
        for claim in self._claims([record]):
            sessions = [self.sessions[name] for name in claim.sessions & self.sessions.keys()]
            bounds = zip(("at_ms__gte", "at_ms__lte"), claim.span_ms, strict=True)
            during = SessionStep.objects.filter(**{n: at for n, at in bounds if isfinite(at)})
            self._note(during.filter(Q(session__in=sessions) | Q(home__in=sessions)))
            self._note(SessionStep.objects.filter(attempt=claim.item.attempt.pk))
            self._note_by_digest(claim.digests)
        self._settle()

    def _load(self, runs: Iterable[Run]) -> None:
        new = [run for run in runs if run.run_id not in self.records]
        for record in load_records(new, logs=LogArtifact.objects.all()):
            record.run.project = self.project
            self.records[record.run.run_id] = record
            self._as_loaded[record.run.run_id] = _content(record)
            if session_id := _session_of(record):
                self._adopt(record, session_id)

    def _load_by_keys(self, keys: Iterable[int]) -> None:
        for some in chunked(set(keys) - {record.run.pk for record in self.records.values()}):
            self._load(locked(Run.objects.filter(pk__in=some)))

    def _load_tagged(self, tags: Iterable[Tag]) -> None:
        self._load_by_keys(chain.from_iterable(_runs_by_tag(self.project, tags).values()))

    def _load_runs_of(self, sessions: Iterable[str], *, since_ms: float) -> None:
        """The sessions' own runs, and the wrapped ones that are not known to have ended before.

        A job that resumes its session every night must not recount all of its earlier nights.
        """
        wanted = Q(run__run_id__startswith=SESSION_RUN) | Q(
            run__duration_ms=None, run__is_lost=False
        )
        if isfinite(since_ms):
            wanted |= Q(run__finished_at__gte=moment_of(int(since_ms)))
        for digests in chunked(digest("session", name) for name in sessions):
            tags = RunTag.objects.filter(project_id=self.project.pk, digest__in=digests)
            found = tags if since_ms == -inf else tags.filter(wanted)
            self._load_by_keys(found.values_list("run_id", flat=True))

    def _session(self, session_id: str) -> Session:
        if session_id not in self.sessions:
            found, _ = Session.objects.get_or_create(project=self.project, session_id=session_id)
            self.sessions[session_id] = found
        return self.sessions[session_id]

    def _adopt(self, record: RunRecord, session_id: str) -> None:
        """A session that release 0.2 stored has its steps only in its run, until it is next met."""
        if (session := self._session(session_id)).run_id or self._is_sealed(record):
            return
        [item] = record.attempts.values()
        session.run = record.run
        session.save(update_fields=["run"])
        steps = figures.with_costs(item.attempt.steps, item.stated)
        self._add_steps(session, steps, item.stated, record.run.started_at)
        if not figures.is_more_than(item.stated, steps):
            _drop_usage(item.stated)

    def _add_steps(self, home: Session, steps: list[Step], stated: Stated, at: datetime) -> None:
        ended = time_of(stated, "finished_at") or at
        rows, by_session = as_rows(steps, untimed_at_ms=epoch_ms(ended)), defaultdict(list)
        for step, row in zip(steps, rows, strict=True):
            by_session[step.get("session_id", home.session_id)].append(row)
        for session_id, sent in by_session.items():
            session = self._session(session_id)
            if TRANSCRIPT in sent[0].sources:
                self._replace_plain(session, epoch_ms(ended))
            self._note(add_rows(session, home, sent))
            if session != home and (own := self._own_record(session)):
                # The subagent's calls are now its parent's, whatever its own run has stated.
                for item in own.attempts.values():
                    restore(item.stated)
                    _drop_usage(item.stated)

    def _replace_plain(self, session: Session, until_ms: int) -> None:
        """Release 0.2 could take a parent's calls for a fork's, so what it read is read anew."""
        unnamed = session.steps.filter(at_ms__lte=until_ms, digest=None)
        stale = [row.pk for row in unnamed if row.sources.keys() == {PLAIN}]
        for keys in chunked(stale):
            SessionStep.objects.filter(pk__in=keys).delete()
        for key in stale:
            self.rows.pop(key, None)

    def _own_record(self, session: Session) -> RunRecord | None:
        """A session whose calls all belong to other runs has no run, but what it stated is kept."""
        run_id = SESSION_RUN + session.session_id
        if run_id not in self.records and session.set_aside:
            self.records[run_id] = _record_of(self.project, run_id, session.set_aside)
        return self.records.get(run_id)

    def _note(self, rows: Iterable[SessionStep]) -> None:
        self.rows |= {row.pk: row for row in rows}

    def _note_by_digest(self, digests: Iterable[int]) -> None:
        """The project is checked here, since SQLite would search by it and not by the digest."""
        for some in chunked(digests):
            found = SessionStep.objects.filter(digest__in=some).values_list(
                "pk", "session__project"
            )
            keys = [
                key for key, owner in found if owner == self.project.pk and key not in self.rows
            ]
            for more in chunked(keys):
                self._note(SessionStep.objects.filter(pk__in=more))

    def _claims(self, records: Iterable[RunRecord]) -> list[Claim]:
        wrapped = (record for record in records if record.run.pk and not _session_of(record))
        claims = (Claim(record, item) for record in wrapped for item in record.attempts.values())
        return [claim for claim in claims if claim.sessions or claim.digests]

    def _settle(self) -> Run:
        """Give the noted rows their owners, and store what follows. Return a run that is left."""
        self._load_all_concerned()
        claims = self._claims(self.records.values())
        ids = {session.pk: name for name, session in self.sessions.items()}
        assign(list(self.rows.values()), claims, ids)
        for claim in sorted(claims, key=lambda claim: claim.depth, reverse=True):
            if not self._is_sealed(claim.record):
                figures.count_wrapped(claim, deeper_than(claim, claims))
        emptied = {}
        for session in self.sessions.values():
            record = self._own_record(session)
            if not (record and _session_of(record)) or self._is_sealed(record):
                continue
            if not figures.count_own(record, session) or _is_all_wrapped(record, claims):
                emptied[session] = self.records.pop(record.run.run_id)
        derive_and_save(self.project, [r for r in self.records.values() if self._has_changed(r)])
        return self._remove(emptied)

    def _load_all_concerned(self) -> None:
        """A run that is loaded can overlap further ones and, if release 0.2 stored it, add rows."""
        done: set[int] = set()
        runs_seen = 0
        while runs_seen < len(self.records) or not done.issuperset(self.rows):
            fresh = [row for row in self.rows.values() if row.pk not in done]
            done, runs_seen = done | {row.pk for row in fresh}, len(self.records)
            self._note_by_digest({row.digest for row in fresh if row.digest is not None})
            keys = {key for row in fresh for key in (row.session_id, row.home_id)}
            loaded = {session.pk for session in self.sessions.values()}
            for some in chunked(keys - loaded):
                self.sessions |= {s.session_id: s for s in Session.objects.filter(pk__in=some)}
            calls = {("call", str(r.digest)) for r in fresh if r.digest and r.type == "model"}
            self._load_tagged(calls)
            claims = self._claims(self.records.values())
            names = set(self.sessions).union(*(claim.sessions for claim in claims))
            self._load_runs_of(names, since_ms=self._earliest_ms(claims))
            for held_by in chunked({row.attempt_id for row in fresh} - {None}):
                attempts = Attempt.objects.filter(pk__in=held_by)
                self._load_by_keys(attempts.values_list("run_id", flat=True))

    def _earliest_ms(self, claims: Iterable[Claim]) -> float:
        """How far back the recount reaches. A session without steps could lie in any run."""
        with_steps = {row.session_id for row in self.rows.values()}
        if not all(s.pk in with_steps or s.steps.exists() for s in self.sessions.values()):
            return -inf
        stamps = (row.at_ms - _LATE_CALL_MS for row in self.rows.values())
        return min([*stamps, *(claim.earliest_ms for claim in claims)], default=-inf)

    def _has_changed(self, record: RunRecord) -> bool:
        if _content(record) == self._as_loaded.get(record.run.run_id):
            return False
        for item in record.attempts.values():
            item.unsaved = True
            if _session_of(record):
                reclassify(item, self.rules)
        return True

    def _remove(self, emptied: dict[Session, RunRecord]) -> Run:
        """A session's steps last as long as its own run, else its parent's, else the latest."""
        others = (record.run for record in self.records.values())
        keeper = max(others, key=lambda run: run.started_at, default=None)
        keeper = keeper or Run.objects.filter(sessions__in=self.sessions.values())[0]
        if doomed := {r.run.pk: r.counted_as for r in emptied.values() if r.counted_as}:
            Session.objects.filter(run__in=list(doomed)).update(run=keeper)
        names = {session.pk: name for name, session in self.sessions.items()}
        homes = {row.session_id: names[row.home_id] for row in self.rows.values()}
        for name, session in self.sessions.items():
            before = session.run_id, session.set_aside
            if own := self.records.get(SESSION_RUN + name):
                session.run, session.set_aside = own.run, {}
            elif parent := self.records.get(SESSION_RUN + homes.get(session.pk, name)):
                session.run = parent.run
            elif session.run_id in (None, *doomed) or session in emptied:
                session.run = keeper
            if session in emptied:
                session.set_aside = _stated_by(emptied[session])
                emptied[session].run.pk = None
            if before != (session.run_id, session.set_aside):
                session.save()
        if doomed:
            note_changes(self.project, [(-1, facts) for facts in doomed.values()])
            keys = {key for facts in doomed.values() for key in facts.group_keys()}
            forget_last_attempts(self.project, keys)
            # Their telemetry stays, as more of it may come.
            self.project.traces.filter(run__in=list(doomed)).update(run=None)
            Run.objects.filter(pk__in=list(doomed)).only("pk").delete()
        return keeper

    def _is_sealed(self, record: RunRecord) -> bool:
        return bool(record.counted_as and self.project.is_sealed(record.counted_as.started_at))


def _content(record: RunRecord) -> object:
    attempts = [
        (item.stated, item.attempt.revision, bytes(item.attempt.packed_steps or b""), item.unsaved)
        for item in record.attempts.values()
    ]
    return deepcopy((record.run.stated, record.run.revision, attempts))


def _is_all_wrapped(record: RunRecord, claims: Sequence[Claim]) -> bool:
    """A session that lists no step can only be placed by its times."""
    [item] = record.attempts.values()
    times = [time_of(record.run.stated, name) for name in ("started_at", "finished_at")]
    wrapping = (claim for claim in claims if item.stated["session_id"] in claim.sessions)
    return not item.attempt.packed_steps and any(
        all(claim.covers(epoch_ms(at)) for at in times if at) for claim in wrapping
    )


def _drop_usage(stated: Stated) -> None:
    """Only a count of retries stays, to tell none from unknown."""
    for name in {*figures.USAGE, *STEP_FACTS} - {"internal_retries"}:
        stated.pop(name, None)


def _prepare_merge(record: RunRecord, report: ParsedReport, steps: list[Step]) -> None:
    """A session's report may tell only part of it, so it takes nothing away."""
    [sent], run = report.attempts, record.run
    is_telemetry = any("signal" in step for step in steps)
    if is_telemetry or (steps and not figures.is_more_than(sent.stated, steps)):
        _drop_usage(sent.stated)
    sent.attempt.steps = []
    restore(run.stated)
    for item in list(record.attempts.values())[:1]:
        restore(item.stated)
        sent.attempt.stage, sent.attempt.call, sent.attempt.number = item.attempt.key
        if not is_telemetry and any("digest" in step for step in steps):
            _drop_usage(item.stated)
        _start_together(item.stated, sent.stated)
    _start_together(run.stated, report.stated)
    if "imported" not in report.stated:
        run.stated.pop("imported", None)
    _keep_the_better_task(run.stated, report.stated, is_telemetry=is_telemetry)
    labels = run.stated.get("labels", {})
    if "labels" in report.stated and (is_telemetry or not run.stated.get("imported")):
        # A stretch of telemetry may not show the person who was there earlier.
        was_attended = {"interactive": "true"} if labels.get("interactive") == "true" else {}
        report.stated["labels"] = labels | report.stated["labels"] | was_attended


def _start_together(*stated: Stated) -> None:
    if times := [each["started_at"] for each in stated if "started_at" in each]:
        for each in filter(None, stated):
            each["started_at"] = min(times)


def _keep_the_better_task(stored: Stated, sent: Stated, *, is_telemetry: bool) -> None:
    """Precedence: the name that the user gave, the transcript's folder, the agent's name."""
    old, new = (
        task if (task := each.get("task")) != each.get("agent") else None for each in (stored, sent)
    )
    if stored and (task := (new or old) if is_telemetry else (old or new)):
        stored["task"] = sent["task"] = task


def _stated_by(record: RunRecord) -> Stated:
    [item] = record.attempts.values()
    restore(record.run.stated)
    restore(item.stated)
    return {
        "run": record.run.stated,
        "attempt": item.stated,
        "revision": record.run.revision,
        "received_at": record.run.last_contact_at.isoformat(),
    }


def _record_of(project: Project, run_id: str, kept: Stated) -> RunRecord:
    kept, revision, at = deepcopy(kept), kept["revision"], time_of(kept, "received_at")
    assert at
    times = {"received_at": at, "last_contact_at": at, "started_at": at}
    run = Run(project=project, run_id=run_id, revision=revision, stated=kept["run"], **times)
    place = {"stage": "agent", "call": 1, "number": 1, "position": 0}
    attempt = Attempt(revision=revision, first_revision=revision, stated=kept["attempt"], **place)
    return RunRecord(run, {attempt.key: AttemptRecord(attempt, unsaved=True)})
