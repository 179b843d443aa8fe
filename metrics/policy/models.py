from django.db import models

from runs.access.models import Project
from runs.fields import JsonTextField
from runs.models import FACET_CHARS


class Policy(models.Model):
    """The settings of one task or, with none, of the whole project."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="policies")
    task = models.CharField(max_length=FACET_CHARS, null=True)  # noqa: DJ001
    class_limits = JsonTextField(default=dict)
    base_delay = models.FloatField(null=True)
    class_delays = JsonTextField(default=dict)
    # When advice was last applied, and the settings as they were before.
    advised_at = models.DateTimeField(null=True)
    before_advice = JsonTextField(default=dict)

    # These three belong to the project's row.
    pause_after = models.PositiveIntegerField(null=True)
    daily_budget_usd = models.FloatField(null=True)
    budget_lifted_on = models.DateField(null=True)

    paused_at = models.DateTimeField(null=True)  # By hand.
    resumed_at = models.DateTimeField(null=True)  # Earlier failures no longer count.
    # The trial runs of the latest pause: how many, and the last one.
    trials = models.PositiveIntegerField(default=0)
    trial_at = models.DateTimeField(null=True)
    trial_run_id = models.CharField(max_length=200, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["project", "task"], name="one_task_policy"),
            models.UniqueConstraint(
                fields=["project"], condition=models.Q(task=None), name="one_project_policy"
            ),
        ]
