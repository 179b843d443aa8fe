from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0007_sessions"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="attempt",
            index=models.Index(
                condition=models.Q(("has_summaries", True)),
                fields=["run"],
                name="attempt_summarised",
            ),
        ),
        migrations.AddIndex(
            model_name="sessionstep",
            index=models.Index(
                condition=models.Q(("summary", ""), _negated=True),
                fields=["at_ms"],
                name="step_summarised",
            ),
        ),
    ]
