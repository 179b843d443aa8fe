from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0005_repositories"),
    ]

    operations = [
        migrations.AddField(
            model_name="attempt",
            name="invocation",
            field=models.CharField(blank=True, max_length=16),
        ),
        migrations.AddField(
            model_name="attempt",
            name="invocation_call",
            field=models.PositiveIntegerField(null=True),
        ),
    ]
