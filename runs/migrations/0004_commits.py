from typing import Any

from django.db import migrations, models

import runs.fields

_COMMIT = {
    "sqlite": "json_extract(stated, '$.commit')",
    "postgresql": "stated::json ->> 'commit'",
}


def copy_commits(apps: Any, schema_editor: Any) -> None:
    commit = _COMMIT[schema_editor.connection.vendor]
    schema_editor.execute(
        f"UPDATE runs_run SET \"commit\" = lower(substr({commit}, 1, 40)) WHERE {commit} <> ''"
    )


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0003_activity"),
    ]

    operations = [
        migrations.AddField(
            model_name="failuregroup",
            name="earlier_resolutions",
            field=runs.fields.JsonTextField(default=list),
        ),
        migrations.AddField(
            model_name="run",
            name="commit",
            field=runs.fields.CodePointCharField(max_length=40, null=True),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("commit__isnull", False)),
                fields=["project", "commit"],
                name="run_by_commit",
            ),
        ),
        migrations.RunPython(copy_commits, migrations.RunPython.noop),
    ]
