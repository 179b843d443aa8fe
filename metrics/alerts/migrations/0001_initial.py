import uuid

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import runs.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("access", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Watch",
            fields=[
                (
                    "project",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="watch",
                        serialize=False,
                        to="access.project",
                    ),
                ),
                ("rules", runs.fields.JsonTextField(default=dict)),
                ("since", models.DateTimeField(default=django.utils.timezone.now)),
                ("memory", runs.fields.JsonTextField(default=dict)),
                ("version", models.BigIntegerField(default=0)),
                ("checked_at", models.DateTimeField(null=True)),
                ("newest_run", models.BigIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Channel",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("kind", models.CharField(max_length=16)),
                ("name", models.CharField(max_length=100)),
                ("destination", models.TextField()),
                ("signing_secret", models.CharField(blank=True, max_length=100)),
                ("origin", models.TextField()),
                ("gets_alerts", models.BooleanField(default=True)),
                ("gets_weekly", models.BooleanField(default=False)),
                ("weekly_queued_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("is_gone", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="channels",
                        to="access.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("uid", models.UUIDField(default=uuid.uuid4)),
                ("kind", models.CharField(max_length=32)),
                ("title", models.TextField()),
                ("message", runs.fields.JsonTextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "state",
                    models.CharField(
                        choices=[("waiting", "Waiting"), ("sent", "Sent"), ("failed", "Failed")],
                        default="waiting",
                        max_length=8,
                    ),
                ),
                ("due_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("tries", models.PositiveIntegerField(default=0)),
                ("problem", models.TextField(blank=True)),
                ("status", models.PositiveIntegerField(null=True)),
                (
                    "channel",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to="alerts.channel",
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["state", "channel", "id"], name="delivery_queue")],
            },
        ),
    ]
