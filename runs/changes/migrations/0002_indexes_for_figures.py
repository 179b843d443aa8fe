from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("access", "0002_submissions"),
        ("changes", "0001_initial"),
        ("runs", "0007_sessions"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="change",
            name="change_by_start",
        ),
        migrations.AddIndex(
            model_name="change",
            index=models.Index(
                fields=["project", "started_at", "state", "group", "task", "repo"],
                name="change_by_start",
            ),
        ),
        migrations.AddIndex(
            model_name="change",
            index=models.Index(fields=["project", "task"], name="change_by_task"),
        ),
    ]
