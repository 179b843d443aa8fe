import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("access", "0001_initial"),
        ("runs", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="failuregroup",
            name="last_attempt_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="failuregroup",
            name="moved_to",
            field=models.CharField(blank=True, max_length=16),
        ),
        migrations.AddField(
            model_name="failuregroup",
            name="original_class",
            field=models.CharField(blank=True, max_length=32),
        ),
        migrations.AddField(
            model_name="failuregroup",
            name="version",
            field=models.PositiveSmallIntegerField(default=1),
        ),
        migrations.CreateModel(
            name="GroupLink",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=16)),
                (
                    "group",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="links",
                        to="runs.failuregroup",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="links",
                        to="access.project",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("project", "key"), name="one_link")
                ],
            },
        ),
    ]
