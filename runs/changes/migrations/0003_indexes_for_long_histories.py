from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("access", "0002_submissions"),
        ("changes", "0002_indexes_for_figures"),
        ("runs", "0008_indexes_for_retention"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="change",
            index=models.Index(
                condition=models.Q(("state", "open")),
                fields=["project", "repo"],
                name="change_open",
            ),
        ),
        migrations.AddIndex(
            model_name="change",
            index=models.Index(
                condition=models.Q(("run", None), models.Q(("stated", {}), _negated=True)),
                fields=["project", "started_at"],
                name="change_to_forget",
            ),
        ),
        migrations.AddIndex(
            model_name="change",
            index=models.Index(fields=["started_at"], name="change_by_time"),
        ),
    ]
