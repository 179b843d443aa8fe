from typing import Any

from django.db import migrations

import runs.fields


def ask_for_rebuild(apps: Any, schema_editor: Any) -> None:
    apps.get_model("metrics", "RollupState").objects.update(time_zone="")


class Migration(migrations.Migration):
    dependencies = [
        ("metrics", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="rollup",
            name="activity",
            field=runs.fields.JsonTextField(default=dict),
        ),
        migrations.RunPython(ask_for_rebuild, migrations.RunPython.noop),
    ]
