from django.db import models

from runs.access.models import Project
from runs.fields import JsonTextField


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
