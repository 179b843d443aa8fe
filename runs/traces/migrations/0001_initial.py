import django.db.models.deletion
from django.db import migrations, models

import runs.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("access", "0001_initial"),
        ("runs", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Trace",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("trace_id", models.CharField(max_length=32)),
                (
                    "state",
                    models.CharField(
                        choices=[("waiting", "Waiting"), ("ended", "Ended"), ("closed", "Closed")],
                        max_length=8,
                    ),
                ),
                ("last_span_at", models.DateTimeField()),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="traces",
                        to="access.project",
                    ),
                ),
                (
                    "run",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="trace",
                        to="runs.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="StoredSpan",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("span_id", models.CharField(max_length=16)),
                ("facts", runs.fields.JsonTextField()),
                (
                    "trace",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="spans",
                        to="traces.trace",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="trace",
            index=models.Index(fields=["state", "last_span_at"], name="trace_by_silence"),
        ),
        migrations.AddConstraint(
            model_name="trace",
            constraint=models.UniqueConstraint(fields=("project", "trace_id"), name="one_trace"),
        ),
        migrations.AddConstraint(
            model_name="storedspan",
            constraint=models.UniqueConstraint(fields=("trace", "span_id"), name="one_span"),
        ),
    ]
