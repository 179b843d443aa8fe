import hashlib
from typing import Any

from django.db import migrations, models

_REPO = {
    "sqlite": "json_extract(stated, '$.repo')",
    "postgresql": "stated::json ->> 'repo'",
}


def copy_repositories(apps: Any, schema_editor: Any) -> None:
    repo = _REPO[schema_editor.connection.vendor]
    with schema_editor.connection.cursor() as cursor:
        cursor.execute(
            f"UPDATE runs_run SET repo = {repo} WHERE length({repo}) <= 200 AND {repo} <> '(none)'"
        )
        cursor.execute(f"SELECT id, {repo} FROM runs_run WHERE length({repo}) > 200")
        for key, name in cursor.fetchall():
            digest = hashlib.blake2b(name.encode(), digest_size=8).hexdigest()[:8]
            shortened = f"{name[:191]}…{digest}"
            cursor.execute("UPDATE runs_run SET repo = %s WHERE id = %s", [shortened, key])


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0004_commits"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="repo",
            field=models.CharField(blank=True, db_default="", max_length=200),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["project", "repo", "started_at", "id"], name="run_by_repo"),
        ),
        migrations.RunPython(copy_repositories, migrations.RunPython.noop),
    ]
