from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("access", "0002_submissions"),
        ("changes", "0003_indexes_for_retention"),
        ("runs", "0008_indexes_for_retention"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="change",
            index=models.Index(fields=["started_at"], name="change_by_time"),
        ),
    ]
