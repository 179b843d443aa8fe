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
            name="RollupState",
            fields=[
                (
                    "project",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="access.project",
                    ),
                ),
                ("time_zone", models.CharField(blank=True, max_length=100)),
            ],
        ),
        migrations.CreateModel(
            name="Rollup",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("day", models.DateField()),
                ("cut", models.CharField(blank=True, max_length=250)),
                ("digest", models.BigIntegerField()),
                ("sealed", models.BooleanField(default=False)),
                ("values", runs.fields.JsonTextField()),
                ("figures", runs.fields.JsonTextField()),
                ("groups", runs.fields.JsonTextField()),
                ("retries", runs.fields.JsonTextField()),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="rollups",
                        to="access.project",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["project", "digest", "day"], name="rollup_by_values"),
                    models.Index(fields=["project", "day", "cut"], name="rollup_by_day"),
                    models.Index(fields=["project", "cut", "day"], name="rollup_by_cut"),
                ],
            },
        ),
    ]
