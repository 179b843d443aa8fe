import django.db.models.deletion
from django.db import migrations, models

import runs.fields


class Migration(migrations.Migration):
    dependencies = [
        ("access", "0002_submissions"),
        ("metrics", "0002_activity"),
    ]

    operations = [
        migrations.AddField(
            model_name="rollup",
            name="task_costs",
            field=runs.fields.JsonTextField(default=dict),
        ),
        migrations.AddField(
            model_name="rollup",
            name="tasks",
            field=runs.fields.JsonTextField(default=dict),
        ),
        migrations.CreateModel(
            name="Task",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(blank=True, max_length=200)),
                ("schedule", models.TextField(blank=True)),
                ("scheduled_at", models.DateTimeField(null=True)),
                ("retired_at", models.DateTimeField(null=True)),
                ("changed_at", models.DateTimeField(null=True)),
                ("last_run_at", models.DateTimeField(null=True)),
                ("last_live_at", models.DateTimeField(null=True)),
                ("stated_schedule", models.TextField(blank=True)),
                ("expected_at", models.DateTimeField(null=True)),
                ("overdue_at", models.DateTimeField(null=True)),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tasks",
                        to="access.project",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["changed_at"], name="task_changed"),
                    models.Index(fields=["overdue_at"], name="task_overdue"),
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("project", "name"), name="one_task")
                ],
            },
        ),
    ]
