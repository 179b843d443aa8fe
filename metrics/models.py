from datetime import datetime

from django.db import models
from django.utils import timezone

from runs.access.models import Project
from runs.facts import UNSTATED
from runs.fields import JsonTextField
from runs.models import FACET_CHARS


class Rollup(models.Model):
    """The tallies of one day's runs that share `values` for the dimensions in `cut`."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="rollups", db_index=False)
    day = models.DateField()
    cut = models.CharField(max_length=250, blank=True)
    digest = models.BigIntegerField()
    # Its runs have expired, so it can never be recounted.
    sealed = models.BooleanField(default=False)
    values = JsonTextField()
    figures = JsonTextField()
    groups = JsonTextField()
    retries = JsonTextField()
    activity = JsonTextField(default=dict)
    tasks = JsonTextField(default=dict)
    task_costs = JsonTextField(default=dict)

    class Meta:
        indexes = [
            models.Index(fields=["project", "digest", "day"], name="rollup_by_values"),
            models.Index(fields=["project", "day", "cut"], name="rollup_by_day"),
            models.Index(fields=["project", "cut", "day"], name="rollup_by_cut"),
        ]


class RollupState(models.Model):
    """Whose days a project's rollups follow. Its row is also the lock on them."""

    project = models.OneToOneField(Project, models.CASCADE, primary_key=True)
    # Blank while the rollups are being moved to another zone.
    time_zone = models.CharField(max_length=100, blank=True)


class Task(models.Model):
    """What an admin set for a task, and what its runs say: when it is due, and if paused."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="tasks", db_index=False)
    name = models.CharField(max_length=FACET_CHARS, blank=True)
    schedule = models.TextField(blank=True)
    scheduled_at = models.DateTimeField(null=True)
    retired_at = models.DateTimeField(null=True)

    # While this is set, its runs or settings have changed and the fields below are out of date.
    changed_at = models.DateTimeField(null=True)
    last_run_at = models.DateTimeField(null=True)
    last_live_at = models.DateTimeField(null=True)  # Leaving out imported runs.
    stated_schedule = models.TextField(blank=True)
    expected_at = models.DateTimeField(null=True)
    overdue_at = models.DateTimeField(null=True)
    # When its failures paused it. The four fields below count only while this is set.
    paused_at = models.DateTimeField(null=True)
    pause_group = models.CharField(max_length=16, blank=True)
    pause_class = models.CharField(max_length=32, blank=True)
    pause_failures = models.PositiveIntegerField(default=0)
    last_failure_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_task")]
        indexes = [
            models.Index(fields=["changed_at"], name="task_changed"),
            models.Index(fields=["overdue_at"], name="task_overdue"),
        ]

    @property
    def title(self) -> str:
        """Also the value of the filter that finds its runs."""
        return self.name or UNSTATED

    @property
    def is_empty(self) -> bool:
        return not (self.last_run_at or self.schedule)

    @property
    def is_retired(self) -> bool:
        """A task that runs again is back in use."""
        return bool(self.retired_at and (self.last_live_at or self.retired_at) <= self.retired_at)

    @property
    def is_missed(self) -> bool:
        return self.overdue_at is not None and self.is_missed_at(timezone.now())

    def is_missed_at(self, now: datetime) -> bool:
        return self.overdue_at is not None and self.overdue_at <= now
