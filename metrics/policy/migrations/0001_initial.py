import django.db.models.deletion
from django.db import migrations, models

import runs.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("access", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Policy",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("task", models.CharField(max_length=200, null=True)),
                ("class_limits", runs.fields.JsonTextField(default=dict)),
                ("base_delay", models.FloatField(null=True)),
                ("advised_at", models.DateTimeField(null=True)),
                ("before_advice", runs.fields.JsonTextField(default=dict)),
                ("pause_after", models.PositiveIntegerField(null=True)),
                ("daily_budget_usd", models.FloatField(null=True)),
                ("budget_lifted_on", models.DateField(null=True)),
                ("paused_at", models.DateTimeField(null=True)),
                ("resumed_at", models.DateTimeField(null=True)),
                ("trials", models.PositiveIntegerField(default=0)),
                ("trial_at", models.DateTimeField(null=True)),
                ("trial_run_id", models.CharField(blank=True, max_length=200)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="policies",
                        to="access.project",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("project", "task"), name="one_task_policy"),
                    models.UniqueConstraint(
                        condition=models.Q(("task", None)),
                        fields=("project",),
                        name="one_project_policy",
                    ),
                ],
            },
        ),
    ]
