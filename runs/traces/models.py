from django.db import models

from runs.access.models import Project
from runs.fields import JsonTextField
from runs.models import Run


class Trace(models.Model):
    class State(models.TextChoices):
        # Its spans give it no outcome yet.
        WAITING = "waiting"
        ENDED = "ended"
        # Its spans are deleted, so its run can no longer be rebuilt.
        CLOSED = "closed"

    project = models.ForeignKey(Project, models.CASCADE, related_name="traces", db_index=False)
    trace_id = models.CharField(max_length=32)
    # None until a model, tool or agent span arrives.
    run = models.OneToOneField(Run, models.CASCADE, null=True, related_name="trace")
    state = models.CharField(max_length=8, choices=State)
    last_span_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "trace_id"], name="one_trace")]
        indexes = [models.Index(fields=["state", "last_span_at"], name="trace_by_silence")]


class StoredSpan(models.Model):
    trace = models.ForeignKey(Trace, models.CASCADE, related_name="spans", db_index=False)
    span_id = models.CharField(max_length=16)
    # The fields of a `Span` that are set.
    facts = JsonTextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["trace", "span_id"], name="one_span")]
        indexes = [models.Index(fields=["trace", "id"], name="span_by_arrival")]
