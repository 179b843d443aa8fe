from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0005_repositories"),
    ]

    operations = [
        # On SQLite, AddField alone would copy the whole table.
        migrations.RunSQL(
            "ALTER TABLE runs_attempt ADD COLUMN invocation varchar(16) NOT NULL DEFAULT ''",
            "ALTER TABLE runs_attempt DROP COLUMN invocation",
            state_operations=[
                migrations.AddField(
                    model_name="attempt",
                    name="invocation",
                    field=models.CharField(blank=True, max_length=16),
                ),
            ],
        ),
        migrations.AddField(
            model_name="attempt",
            name="invocation_call",
            field=models.PositiveIntegerField(null=True),
        ),
    ]
