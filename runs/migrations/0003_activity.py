from django.db import migrations, models

import runs.fields


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0002_group_links"),
    ]

    operations = [
        migrations.AddField(
            model_name="attempt",
            name="has_summaries",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="attempt",
            name="packed_steps",
            field=models.BinaryField(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="activity",
            field=runs.fields.JsonTextField(default=dict),
        ),
    ]
