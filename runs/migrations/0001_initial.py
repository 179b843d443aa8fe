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
            name="Attempt",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("stage", models.CharField(max_length=200)),
                ("call", models.PositiveIntegerField()),
                ("number", models.PositiveIntegerField()),
                ("revision", models.BigIntegerField()),
                ("first_revision", models.BigIntegerField()),
                ("position", models.BigIntegerField()),
                ("corrected_class", models.CharField(blank=True, max_length=32)),
                ("stated", runs.fields.JsonTextField()),
            ],
        ),
        migrations.CreateModel(
            name="Uptime",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("last_seen_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="ClassifiedError",
            fields=[
                (
                    "attempt",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="error",
                        serialize=False,
                        to="runs.attempt",
                    ),
                ),
                ("error_class", models.CharField(max_length=32)),
                (
                    "source",
                    models.CharField(
                        choices=[("sender", "Sender"), ("server", "Server"), ("person", "Person")],
                        max_length=8,
                    ),
                ),
                ("group_key", models.CharField(max_length=16)),
                ("rule", models.TextField(blank=True)),
                ("stream", models.CharField(blank=True, max_length=8)),
                ("line", models.PositiveIntegerField(null=True)),
                ("retry_after_s", models.FloatField(null=True)),
                ("cause", models.TextField(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("run_id", runs.fields.CodePointCharField(max_length=200)),
                ("revision", models.BigIntegerField()),
                ("received_at", models.DateTimeField()),
                ("last_contact_at", models.DateTimeField()),
                ("lost_after", models.DateTimeField(null=True)),
                ("is_lost", models.BooleanField(default=False)),
                ("corrected_class", models.CharField(blank=True, max_length=32)),
                ("outcome", models.CharField(max_length=16)),
                ("started_at", models.DateTimeField()),
                ("finished_at", models.DateTimeField(null=True)),
                ("counted_at", models.DateTimeField(null=True)),
                ("duration_ms", models.BigIntegerField(null=True)),
                ("retry_count", models.BigIntegerField()),
                ("first_try", models.BooleanField()),
                ("last_error_class", models.CharField(blank=True, max_length=32)),
                ("failure_class", models.CharField(blank=True, max_length=32)),
                ("failure_group", models.CharField(blank=True, max_length=16)),
                ("imported", models.BooleanField()),
                ("task", models.CharField(blank=True, max_length=200)),
                ("model", models.CharField(blank=True, max_length=200)),
                ("agent", models.CharField(blank=True, max_length=200)),
                ("agent_version", models.CharField(blank=True, max_length=200)),
                ("branch", models.CharField(blank=True, max_length=200)),
                ("host", models.CharField(blank=True, max_length=200)),
                ("pr_number", models.BigIntegerField(null=True)),
                ("input_tokens", models.BigIntegerField(null=True)),
                ("output_tokens", models.BigIntegerField(null=True)),
                ("cost_nano_usd", models.BigIntegerField(null=True)),
                ("cost_estimated", models.BooleanField()),
                ("cause", models.TextField(blank=True)),
                ("labels", runs.fields.JsonTextField()),
                ("errors", runs.fields.JsonTextField()),
                ("retries", runs.fields.JsonTextField()),
                ("stated", runs.fields.JsonTextField()),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="runs",
                        to="access.project",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="attempt",
            name="run",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="attempts",
                to="runs.run",
            ),
        ),
        migrations.CreateModel(
            name="RunChange",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("entries", runs.fields.JsonTextField()),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="changes",
                        to="access.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="RunTag",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.BigIntegerField()),
                ("started_at", models.DateTimeField()),
                (
                    "project",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="access.project",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tags",
                        to="runs.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="FailureGroup",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=16)),
                ("error_class", models.CharField(max_length=32)),
                ("pattern", models.TextField(blank=True)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("open", "Open"),
                            ("resolved", "Resolved"),
                            ("ignored", "Ignored"),
                        ],
                        default="open",
                        max_length=8,
                    ),
                ),
                ("state_changed_at", models.DateTimeField(null=True)),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="groups",
                        to="access.project",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("project", "key"), name="one_group")
                ],
            },
        ),
        migrations.CreateModel(
            name="LogArtifact",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("stream", models.CharField(max_length=8)),
                ("stored_bytes", models.PositiveIntegerField()),
                ("original_bytes", models.BigIntegerField()),
                ("truncated", models.BooleanField()),
                ("compressed", models.BinaryField()),
                (
                    "attempt",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="logs",
                        to="runs.attempt",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("attempt", "stream"), name="one_log")
                ],
            },
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["project", "started_at", "id"], name="run_by_start"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["project", "counted_at", "run_id"], name="run_by_counted"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                fields=["project", "outcome", "started_at", "id"], name="run_by_outcome"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                fields=["project", "retry_count", "started_at", "id"], name="run_by_retries"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("outcome", "failed")),
                fields=["project", "failure_class", "started_at", "id"],
                name="run_by_failure",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("lost_after__isnull", False)),
                fields=["lost_after"],
                name="run_awaited",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("pr_number__isnull", False)),
                fields=["project", "pr_number", "started_at", "id"],
                name="run_by_pr",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["project", "task", "started_at", "id"], name="run_by_task"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                fields=["project", "model", "started_at", "id"], name="run_by_model"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                fields=["project", "agent", "started_at", "id"], name="run_by_agent"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                fields=["project", "agent_version", "started_at", "id"], name="run_by_agent_version"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                fields=["project", "branch", "started_at", "id"], name="run_by_branch"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["project", "host", "started_at", "id"], name="run_by_host"),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(fields=("project", "run_id"), name="one_run"),
        ),
        migrations.AddConstraint(
            model_name="attempt",
            constraint=models.UniqueConstraint(
                fields=("run", "stage", "call", "number"), name="one_attempt"
            ),
        ),
        migrations.AddIndex(
            model_name="runtag",
            index=models.Index(fields=["project", "digest", "started_at", "run"], name="tag_runs"),
        ),
    ]
