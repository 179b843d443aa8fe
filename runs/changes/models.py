from django.db import models

from runs.access.models import Project
from runs.facts import digest
from runs.fields import JsonTextField
from runs.models import FACET_CHARS, Run


def label_tag(name: str, value: str) -> str:
    return f"({digest(name, value)})"


class Change(models.Model):
    """One run's change. It outlives the run's retention, so it copies what it is found by."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="git_changes", db_index=False)
    run = models.OneToOneField(Run, models.CASCADE, null=True, related_name="change")
    # Runs that share a pull request, or made the same patch on the same commit, share this.
    group = models.BigIntegerField()
    pull_request = models.CharField(max_length=500, blank=True)
    work = models.BigIntegerField(null=True)

    state = models.CharField(max_length=16, default="open")
    state_at = models.DateTimeField(null=True)
    landed = JsonTextField(default=list)
    # Once `nexus sync` has set the state, no report does.
    is_synced = models.BooleanField(default=False)
    stated = JsonTextField()

    started_at = models.DateTimeField()
    repo = models.CharField(max_length=FACET_CHARS, blank=True)
    task = models.CharField(max_length=FACET_CHARS, blank=True)
    model = models.CharField(max_length=FACET_CHARS, blank=True)
    agent = models.CharField(max_length=FACET_CHARS, blank=True)
    agent_version = models.CharField(max_length=FACET_CHARS, blank=True)
    branch = models.CharField(max_length=FACET_CHARS, blank=True)
    host = models.CharField(max_length=FACET_CHARS, blank=True)
    # The `label_tag` of each of the run's labels.
    label_tags = models.TextField(blank=True)

    class Meta:
        indexes = [
            # It holds all that the figures read, so that they need no rows.
            models.Index(
                fields=["project", "started_at", "state", "group", "task", "repo"],
                name="change_by_start",
            ),
            # This alone tells PostgreSQL that a range's rows lie together, so it reads no others.
            models.Index(fields=["started_at"], name="change_by_time"),
            models.Index(fields=["project", "task"], name="change_by_task"),
            models.Index(fields=["project", "group"], name="change_by_group"),
            models.Index(fields=["project", "work"], name="change_by_work"),
            models.Index(fields=["project", "pull_request"], name="change_by_pull_request"),
            models.Index(
                fields=["project", "repo"], name="change_open", condition=models.Q(state="open")
            ),
            models.Index(
                fields=["project", "started_at"],
                name="change_to_forget",
                condition=models.Q(run=None) & ~models.Q(stated={}),
            ),
        ]

    def as_stated(self) -> dict[str, object]:
        """As a report would state it now."""
        state_at = self.state_at and self.state_at.isoformat()
        known = {"state_at": state_at, "pull_request": self.pull_request or None}
        return {**self.stated, **known, "state": self.state, "landed": self.landed}


class Sync(models.Model):
    """When `nexus sync` last ran for a repository."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="syncs", db_index=False)
    repo = models.CharField(max_length=FACET_CHARS, blank=True)
    at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "repo"], name="one_sync")]
