"""Runs and attempts keep what their reports stated in `stated`; other columns are derived."""

import zlib
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.db import models
from django.urls import reverse
from django.utils import timezone

from runs.access.models import Project
from runs.days import day_of
from runs.fields import CodePointCharField, JsonTextField
from runs.steps import TOKENS, Step, epoch_ms, moment_of, pack, unpack

FACET_CHARS = 200
COMMIT_CHARS = 40
# PostgreSQL passes over a filter's index unless that also gives the whole order of the run list.
_ORDER = ("started_at", "id")
_STEP_TIMES = ("started_at", "finished_at")


class Run(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="runs", db_index=False)
    run_id = CodePointCharField(max_length=200)
    revision = models.BigIntegerField()
    received_at = models.DateTimeField()
    last_contact_at = models.DateTimeField()
    # When a running run becomes lost, unless it is heard from first.
    lost_after = models.DateTimeField(null=True)
    is_lost = models.BooleanField(default=False)
    corrected_class = models.CharField(max_length=32, blank=True)

    outcome = models.CharField(max_length=16)
    started_at = models.DateTimeField()
    finished_at = models.DateTimeField(null=True)
    # The finishing time of a counted run only, so that one index finds the recent ones.
    counted_at = models.DateTimeField(null=True)
    duration_ms = models.BigIntegerField(null=True)
    retry_count = models.BigIntegerField()
    first_try = models.BooleanField()
    last_error_class = models.CharField(max_length=32, blank=True)
    failure_class = models.CharField(max_length=32, blank=True)
    failure_group = models.CharField(max_length=16, blank=True)
    imported = models.BooleanField()
    # A person's own session, or a run known only from evidence. Either would skew a rate.
    is_unrated = models.BooleanField(default=False, db_default=False)

    task = models.CharField(max_length=FACET_CHARS, blank=True)
    model = models.CharField(max_length=FACET_CHARS, blank=True)
    agent = models.CharField(max_length=FACET_CHARS, blank=True)
    agent_version = models.CharField(max_length=FACET_CHARS, blank=True)
    branch = models.CharField(max_length=FACET_CHARS, blank=True)
    host = models.CharField(max_length=FACET_CHARS, blank=True)
    repo = models.CharField(max_length=FACET_CHARS, blank=True, db_default="")
    pr_number = models.BigIntegerField(null=True)
    # The start of the commit, in lower case, to search by.
    commit = CodePointCharField(max_length=COMMIT_CHARS, null=True)

    input_tokens = models.BigIntegerField(null=True)
    output_tokens = models.BigIntegerField(null=True)
    # Whole billionths of a dollar, so that sums are exact in any order.
    cost_nano_usd = models.BigIntegerField(null=True)
    cost_estimated = models.BooleanField()

    # Why the run failed, or else its last error.
    cause = models.TextField(blank=True)
    # These four are described by RunFacts.
    labels = JsonTextField()
    errors = JsonTextField()
    retries = JsonTextField()
    activity = JsonTextField(default=dict)
    stated = JsonTextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "run_id"], name="one_run")]
        indexes = [
            models.Index(fields=["project", *_ORDER], name="run_by_start"),
            models.Index(fields=["project", "counted_at", "run_id"], name="run_by_counted"),
            models.Index(fields=["project", "outcome", *_ORDER], name="run_by_outcome"),
            models.Index(fields=["project", "retry_count", *_ORDER], name="run_by_retries"),
            models.Index(
                fields=["project", "failure_class", *_ORDER],
                name="run_by_failure",
                condition=models.Q(outcome="failed"),
            ),
            models.Index(
                fields=["lost_after"],
                name="run_awaited",
                condition=models.Q(lost_after__isnull=False),
            ),
            models.Index(
                fields=["project", "pr_number", *_ORDER],
                name="run_by_pr",
                condition=models.Q(pr_number__isnull=False),
            ),
            models.Index(
                fields=["project", "commit"],
                name="run_by_commit",
                condition=models.Q(commit__isnull=False),
            ),
            *(
                models.Index(fields=["project", column, *_ORDER], name=f"run_by_{column}")
                for column in ("task", "model", "agent", "agent_version", "branch", "host", "repo")
            ),
        ]

    def get_absolute_url(self) -> str:
        return reverse("run", args=[self.project.slug, self.pk])

    @property
    def status(self) -> str:
        return "lost" if self.is_lost else str(self.stated["status"])

    @property
    def recovered(self) -> bool:
        return self.outcome == "succeeded" and not self.first_try

    @property
    def is_verified(self) -> bool:
        return "verified=true" in self.activity

    @property
    def is_doubtful(self) -> bool:
        return "doubtful=true" in self.activity

    @property
    def cost_partial(self) -> bool:
        return self.cost_nano_usd is not None and "cost_partial" in self.activity

    @property
    def cost_usd(self) -> float | None:
        return None if self.cost_nano_usd is None else self.cost_nano_usd / 1e9


class Attempt(models.Model):
    run = models.ForeignKey(Run, models.CASCADE, related_name="attempts", db_index=False)
    stage = models.CharField(max_length=200)
    call = models.PositiveIntegerField()
    number = models.PositiveIntegerField()
    # A digest of the id of the invocation that made it, and that invocation's number for the call.
    invocation = models.CharField(max_length=16, blank=True)
    invocation_call = models.PositiveIntegerField(null=True)
    revision = models.BigIntegerField()
    # The lowest revision that named it and its place there: the order of untimed attempts.
    first_revision = models.BigIntegerField()
    position = models.BigIntegerField()
    corrected_class = models.CharField(max_length=32, blank=True)
    stated = JsonTextField()
    packed_steps = models.BinaryField(null=True)
    # Tools' commands and paths, which expire with the logs.
    has_summaries = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["run", "stage", "call", "number"], name="one_attempt")
        ]
        indexes = [
            models.Index(
                fields=["run"], name="attempt_summarised", condition=models.Q(has_summaries=True)
            )
        ]

    @property
    def key(self) -> tuple[str, int, int]:
        return self.stage, self.call, self.number

    @property
    def steps(self) -> list[Step]:
        return unpack(self.packed_steps) if self.packed_steps else []

    @steps.setter
    def steps(self, steps: list[Step]) -> None:
        self.packed_steps = pack(steps) if steps else None
        self.has_summaries = any("summary" in step for step in steps)

    @property
    def status(self) -> str:
        return str(self.stated["status"])


class Session(models.Model):
    """An agent's session, of which a transcript or telemetry has told."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="sessions", db_index=False)
    session_id = models.CharField(max_length=200)
    # It goes with this run: its own or, while it has none, one that has its calls.
    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="sessions")
    # What was stated of its own run, while it has none.
    set_aside = JsonTextField(default=dict)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["project", "session_id"], name="one_session")
        ]


class SessionStep(models.Model):
    """One call in a session, however many sources told of it. Times are epoch milliseconds."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="steps", db_index=False)
    # Whose own run has it, unless a wrapped attempt does. For a subagent's step, the parent.
    home = models.ForeignKey(Session, models.CASCADE, related_name="+", db_index=False)
    attempt = models.ForeignKey(
        Attempt, models.CASCADE, null=True, related_name="+", db_index=False
    )
    # Another session has the same call, and it is counted there.
    is_copy = models.BooleanField(default=False)
    digest = models.BigIntegerField(null=True)
    # By each source that told of it, a mark by which that source's repeats are known.
    sources = JsonTextField()
    at_ms = models.BigIntegerField()
    day = models.CharField(max_length=10)

    type = models.CharField(max_length=8)
    status = models.CharField(max_length=16)
    name = models.CharField(max_length=100, blank=True)
    started_ms = models.BigIntegerField(null=True)
    finished_ms = models.BigIntegerField(null=True)
    input_tokens = models.BigIntegerField(null=True)
    output_tokens = models.BigIntegerField(null=True)
    cache_read_tokens = models.BigIntegerField(null=True)
    cache_write_tokens = models.BigIntegerField(null=True)
    cost_usd = models.FloatField(null=True)
    # None if it has no cost.
    cost_estimated = models.BooleanField(null=True)
    wait_s = models.FloatField(null=True)
    error = JsonTextField(default=dict)
    summary = models.TextField(blank=True)

    _AS_SENT = (*TOKENS, "type", "status", "digest", "cost_usd", "wait_s")
    _UNLESS_BLANK = ("name", "summary", "error", "cost_estimated")
    STEP_COLUMNS = (*_AS_SENT, *_UNLESS_BLANK, "started_ms", "finished_ms")

    class Meta:
        indexes = [
            models.Index(fields=["session", "at_ms"], name="step_by_session"),
            models.Index(fields=["home", "attempt", "at_ms"], name="step_by_home"),
            models.Index(
                fields=["attempt", "at_ms"],
                name="step_by_attempt",
                condition=models.Q(attempt__isnull=False),
            ),
            models.Index(fields=["digest"], name="step_by_digest"),
            models.Index(fields=["at_ms"], name="step_summarised", condition=~models.Q(summary="")),
        ]

    @classmethod
    def of(cls, step: Step, untimed_at_ms: int) -> "SessionStep":
        row = cls()
        row.take(step, untimed_at_ms)
        return row

    def take(self, step: Step, untimed_at_ms: int) -> None:
        for name in self._AS_SENT:
            setattr(self, name, step.get(name))
        self.name, self.summary = step.get("name", ""), step.get("summary", "")
        self.error = step.get("error", {})
        self.cost_estimated = bool(step.get("cost_estimated")) if "cost_usd" in step else None
        began, ended = (epoch_ms(step[n]) if n in step else None for n in _STEP_TIMES)
        self.started_ms, self.finished_ms = began and min(began, ended or began), ended
        self.at_ms = ended or began or untimed_at_ms
        self.day = day_of(moment_of(self.at_ms)).isoformat()

    @property
    def step(self) -> Step:
        return self.step_of([getattr(self, name) for name in self.STEP_COLUMNS])

    @classmethod
    def step_of(cls, values: Sequence[Any]) -> Step:
        """From the values of `STEP_COLUMNS`."""
        columns = zip(cls.STEP_COLUMNS, values, strict=True)
        step = {n: v for n, v in columns if v or (v is not None and n not in cls._UNLESS_BLANK)}
        for name, column in zip(_STEP_TIMES, ("started_ms", "finished_ms"), strict=True):
            if column in step:
                step[name] = moment_of(step.pop(column))
        return step


class ClassifiedError(models.Model):
    """The class and the cause of a failed attempt."""

    class Source(models.TextChoices):
        SENDER = "sender"
        SERVER = "server"
        PERSON = "person"

    attempt = models.OneToOneField(Attempt, models.CASCADE, primary_key=True, related_name="error")
    error_class = models.CharField(max_length=32)
    source = models.CharField(max_length=8, choices=Source)
    group_key = models.CharField(max_length=16)
    rule = models.TextField(blank=True)
    stream = models.CharField(max_length=8, blank=True)
    line = models.PositiveIntegerField(null=True)
    retry_after_s = models.FloatField(null=True)
    cause = models.TextField(blank=True)

    @property
    def is_corrected(self) -> bool:
        return self.source == self.Source.PERSON


class LogArtifact(models.Model):
    """One redacted stream of one attempt."""

    attempt = models.ForeignKey(Attempt, models.CASCADE, related_name="logs", db_index=False)
    stream = models.CharField(max_length=8)
    stored_bytes = models.PositiveIntegerField()
    original_bytes = models.BigIntegerField()
    truncated = models.BooleanField()
    compressed = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["attempt", "stream"], name="one_log")]

    @staticmethod
    def unpack(compressed: bytes | memoryview) -> str:
        return zlib.decompress(compressed).decode()

    @property
    def text(self) -> str:
        return self.unpack(self.compressed)

    @text.setter
    def text(self, text: str) -> None:
        encoded = text.encode()
        self.stored_bytes = len(encoded)
        # For a short log, setting up the largest window takes longer than compressing.
        bits = min(max(len(encoded).bit_length(), 9), zlib.MAX_WBITS)
        packer = zlib.compressobj(wbits=bits, memLevel=bits - 7)
        self.compressed = packer.compress(encoded) + packer.flush()


class RunTag(models.Model):
    """An index entry for what a run can have several of: labels, classes, groups, retries."""

    project = models.ForeignKey(Project, models.DO_NOTHING, db_index=False, db_constraint=False)
    run = models.ForeignKey(Run, models.CASCADE, related_name="tags")
    digest = models.BigIntegerField()
    started_at = models.DateTimeField()

    class Meta:
        indexes = [models.Index(fields=["project", "digest", "started_at", "run"], name="tag_runs")]


class FailureGroup(models.Model):
    """Errors of one class whose causes differ only in ids, numbers, times and paths."""

    class State(models.TextChoices):
        OPEN = "open"
        RESOLVED = "resolved"
        IGNORED = "ignored"

    project = models.ForeignKey(Project, models.CASCADE, related_name="groups", db_index=False)
    key = models.CharField(max_length=16)
    error_class = models.CharField(max_length=32)
    pattern = models.TextField(blank=True)
    state = models.CharField(max_length=8, choices=State, default=State.OPEN)
    state_changed_at = models.DateTimeField(null=True)
    # The start of the latest attempt that had it, which can be long after that of its run.
    last_attempt_at = models.DateTimeField(null=True)
    # The version of the grouping whose keys lead to this group.
    version = models.PositiveSmallIntegerField(default=1)
    # The class that it had before someone changed it for the whole group.
    original_class = models.CharField(max_length=32, blank=True)
    # The key of the group that its runs went to, if reclassifying has moved them all.
    moved_to = models.CharField(max_length=16, blank=True)
    # The start and end of each earlier time in which it counted as resolved.
    earlier_resolutions = JsonTextField(default=list)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "key"], name="one_group")]

    def times_resolved(self) -> list[tuple[datetime, datetime]]:
        read = datetime.fromisoformat
        times = [(read(since), read(until)) for since, until in self.earlier_resolutions]
        if self.state == self.State.RESOLVED and self.state_changed_at:
            times.append((self.state_changed_at, timezone.now()))
        return times


class GroupLink(models.Model):
    """Sends the errors that would have `key` to a group that is older, or has been corrected."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="links", db_index=False)
    key = models.CharField(max_length=16)
    group = models.ForeignKey(FailureGroup, models.CASCADE, related_name="links")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "key"], name="one_link")]


class RunChange(models.Model):
    """The changes that one write made to the statistics, until they are added to the rollups."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="changes")
    entries = JsonTextField()


class Uptime(models.Model):
    """One row: the last time that the server was known to be up while runs were running."""

    last_seen_at = models.DateTimeField()
