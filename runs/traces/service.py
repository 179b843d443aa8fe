"""Take in spans, rebuild each run from all that its trace has had, and close silent traces."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast
from django.utils import timezone

from runs.access.models import Project
from runs.ingestion.service import ingest
from runs.ingestion.store import save_rows, writing
from runs.models import Attempt, LogArtifact, Run
from runs.selectors.batches import chunked
from runs.traces.conventions import read_span
from runs.traces.models import StoredSpan, Trace
from runs.traces.reports import STAGE, Document, report_of
from runs.traces.sessions import NoSession, agent_behind, is_session, read_record, report_of_session
from runs.traces.spans import SentSpan, Span, moment

MAX_TRACE_SPANS = 20_000
TRACES_PER_TRANSACTION = 100
# With each batch of a session, so many earlier records are read again, to tell how it stands.
_RECENT_RECORDS = 30
PATIENCE = timedelta(hours=1)
SPANS_KEPT_FOR = timedelta(days=7)
_MAX_AHEAD = timedelta(days=1)

Spans = dict[str, Span]


@dataclass
class Update:
    """A trace's spans as they are stored, and those that are new or have changed."""

    trace: Trace
    stored: Spans
    new: Spans = field(default_factory=dict)
    refusal: str | None = None

    @property
    def spans(self) -> Spans:
        return self.stored | self.new


def ingest_spans(
    project: Project, sent: Iterable[SentSpan], *, now: datetime | None = None
) -> Counter[str]:
    """Store spans and log records, and return how many were rejected for each reason."""
    now = now or timezone.now()
    rejected: Counter[str] = Counter()
    traces: dict[str, Spans] = defaultdict(dict)
    for span in sent:
        if agent := agent_behind(span):
            try:
                kept = read_record(agent, span)
            except NoSession as reason:
                rejected[str(reason)] += 1
                continue
            if (fault := _fault_in_times(span, now)) and (kept or not span.is_log):
                rejected[fault] += 1
            elif kept:
                traces[kept[0]][kept[1].span_id] = kept[1]
        elif span.is_log:
            continue
        elif fault := _fault_in_ids(span) or _fault_in_times(span, now):
            rejected[fault] += 1
        else:
            traces[span.trace_id][span.span_id] = read_span(span)
    ids = list(traces)
    for start in range(0, len(ids), TRACES_PER_TRANSACTION):
        part = {each: traces[each] for each in ids[start : start + TRACES_PER_TRANSACTION]}
        with writing(project):
            rejected += _store(project, part, now)
    return rejected


def _fault_in_ids(span: SentSpan) -> str | None:
    ids = ((span.trace_id, 32), (span.span_id, 16), (span.parent_id or "f" * 16, 16))
    if any(len(text) != length or not text.strip("0") for text, length in ids):
        return "a trace id must be 16 bytes and a span id 8, and not all zero"
    return None


def _fault_in_times(span: SentSpan, now: datetime) -> str | None:
    if not (span.start_us and span.end_us):
        return "a span needs a start and an end time"
    if moment(max(span.start_us, span.end_us)) > now + _MAX_AHEAD:
        return "a span's times must be at most a day ahead of the server's clock"
    return None


def _store(project: Project, sent: Mapping[str, Spans], now: datetime) -> Counter[str]:
    known = project.traces.filter(trace_id__in=list(sent))
    updates = {update.trace.trace_id: update for update in _load(known, sent)}
    rejected: Counter[str] = Counter()
    for trace_id, spans in sent.items():
        update = updates.setdefault(trace_id, Update(Trace(project=project, trace_id=trace_id), {}))
        rejected += _admit(project, update, spans)
    changed = [update for update in updates.values() if update.new]
    _rebuild(project, changed)
    _forget_removed_runs(changed)
    for update in changed:
        if update.refusal:
            rejected[update.refusal] += len(update.new)
    _save([update for update in changed if not update.refusal], now)
    return rejected


def _load(traces: Iterable[Trace], sent: Mapping[str, Spans]) -> list[Update]:
    """All of a trace's spans. Of a session, only the latest, and any that are sent again."""
    updates = {trace.pk: Update(trace, {}) for trace in traces}
    queries, whole = [], []
    for key, update in updates.items():
        spans, stored = sent.get(update.trace.trace_id), StoredSpan.objects.filter(trace=key)
        if spans and not is_session(spans):
            whole.append(key)
            continue
        latest = stored.order_by("-pk")[:_RECENT_RECORDS]
        if not (spans or any("observed" in row.facts for row in latest)):
            whole.append(key)
        queries += [latest, *(stored.filter(span_id__in=ids) for ids in chunked(spans or ()))]
    queries += [StoredSpan.objects.filter(trace__in=keys) for keys in chunked(whole)]
    for rows in queries:
        for key, facts in rows.values_list("trace_id", "facts"):
            updates[key].stored[facts["span_id"]] = Span.of(facts)
    return list(updates.values())


def _admit(project: Project, update: Update, spans: Spans) -> Counter[str]:
    """Note which of `spans` are news, and return the reasons why others are turned away."""
    news = [span for span in spans.values() if span != update.stored.get(span.span_id)]
    if is_session(spans):
        # Its earlier calls are stored as steps, so it can be of any length, and go on at any time.
        update.new = {span.span_id: span for span in news}
        return Counter()
    if update.trace.state == Trace.State.CLOSED:
        return Counter({"the trace had been silent for so long that it was closed": len(news)})
    started_at = moment(min(span.start_us for span in (*spans.values(), *update.stored.values())))
    if project.is_sealed(started_at):
        return Counter({"the trace began on a day that retention has sealed": len(news)})
    # The root comes last and decides the outcome, so there is always room for one.
    has_root = any(not span.parent_id for span in update.stored.values())
    room = MAX_TRACE_SPANS - len(update.stored)
    for span in sorted(news, key=lambda span: bool(span.parent_id)):
        if span.span_id in update.stored:
            update.new[span.span_id] = span
        elif room > 0 or not (span.parent_id or has_root):
            update.new[span.span_id] = span
            room, has_root = room - 1, has_root or not span.parent_id
    return Counter({f"a trace may have {MAX_TRACE_SPANS:,} spans": len(news) - len(update.new)})


def _rebuild(project: Project, updates: Sequence[Update], *, gave_up: bool = False) -> None:
    """Bring each trace's run into line with its spans. Call it in `writing`."""
    revisions: dict[str, int] = {}
    for ids in chunked(each.trace.trace_id for each in updates if not is_session(each.spans)):
        revisions.update(project.runs.filter(run_id__in=ids).values_list("run_id", "revision"))
    reports: list[tuple[Update, Document]] = []
    outdated = []
    for update in updates:
        trace, spans = update.trace, update.spans
        if is_session(spans):
            report = report_of_session(spans, gave_up=gave_up)
        elif report := report_of(trace.trace_id, spans, gave_up=gave_up):
            report["revision"] = revisions.get(trace.trace_id, 0) + 1
            if trace.run_id and not project.is_sealed(report["started_at"]):
                outdated.append(trace.run_id)
        has_ended = report and report["status"] != "running"
        trace.state = Trace.State.ENDED if has_ended else Trace.State.WAITING
        if report:
            reports.append((update, report))
    if outdated:
        _clear_attempts(outdated)
    receipts = ingest(project, [report for _, report in reports])
    for (update, report), receipt in zip(reports, receipts, strict=True):
        if not receipt.run:
            update.refusal = receipt.errors[0]["detail"]
        # A session has no run of its own while other runs have all its calls.
        elif receipt.run.run_id == report["run_id"]:
            update.trace.run = receipt.run


def _forget_removed_runs(updates: Sequence[Update]) -> None:
    """Ingestion removes a session's run once other runs have all its calls."""
    traces = [each.trace for each in updates if each.trace.run_id and is_session(each.spans)]
    if traces:
        runs = Run.objects.filter(pk__in=[trace.run_id for trace in traces])
        kept = set(runs.values_list("pk", flat=True))
        for trace in traces:
            if trace.run_id not in kept:
                trace.run = None


def _clear_attempts(run_keys: Sequence[int]) -> None:
    """Merging only adds, but a late span can take an error or a cost away.

    The attempt's row stays, with any class that a person gave it.
    """
    attempts = Attempt.objects.filter(run__in=run_keys)
    own = attempts.filter(stage=STAGE)
    LogArtifact.objects.filter(attempt__in=own).delete()
    own.update(stated={"status": "running"}, packed_steps=None)
    # In a trace that was open during the upgrade from 0.2, each call is still an attempt.
    attempts.alias(text=Cast("stated", TextField())).filter(text__contains='"span_id":').delete()


def _save(updates: Sequence[Update], now: datetime) -> None:
    traces = [update.trace for update in updates]
    for trace in traces:
        trace.last_span_at = now
    save_rows(Trace, traces)
    StoredSpan.objects.bulk_create(
        (
            StoredSpan(trace=update.trace, span_id=span.span_id, facts=span.facts())
            for update in updates
            for span in update.new.values()
        ),
        update_conflicts=True,
        unique_fields=["trace", "span_id"],
        update_fields=["facts"],
    )


def expire_traces(*, now: datetime | None = None) -> None:
    """End and close the traces that have stopped receiving spans."""
    now = now or timezone.now()
    _in_batches(_silent(Trace.State.WAITING, now - PATIENCE), _give_up)
    _in_batches(_silent(Trace.State.ENDED, now - SPANS_KEPT_FOR), _close)
    # Spans hold stack traces, which must not outlast the logs that were made from them.
    hasty = Project.objects.filter(log_retention_days__range=(1, SPANS_KEPT_FOR.days - 1))
    for project in hasty:
        since = now - timedelta(days=project.log_retention_days or 0)
        _in_batches(_silent(Trace.State.ENDED, since).filter(project=project), _close)


def _silent(state: Trace.State, since: datetime) -> QuerySet[Trace]:
    return Trace.objects.filter(state=state, last_span_at__lte=since)


def _in_batches(due: QuerySet[Trace], act: Callable[[Project, QuerySet[Trace]], None]) -> None:
    """Each batch is chosen under the lock, so a trace that has just had a span is spared."""
    for project in Project.objects.filter(pk__in=due.values("project"), is_deleted=False):
        keys = due.filter(project=project).values_list("pk", flat=True)
        while keys.exists():
            with writing(project):
                act(project, Trace.objects.filter(pk__in=list(keys[:TRACES_PER_TRANSACTION])))


def _give_up(project: Project, traces: QuerySet[Trace]) -> None:
    traces.filter(run=None).delete()
    _rebuild(project, _load(traces, {}), gave_up=True)
    traces.update(state=Trace.State.ENDED)


def _close(project: Project, traces: QuerySet[Trace]) -> None:
    StoredSpan.objects.filter(trace__in=traces).delete()
    traces.update(state=Trace.State.CLOSED)
