import hashlib
from typing import Any

from django.db import migrations, models

_REPO = {
    "sqlite": "json_extract(stated, '$.repo')",
    "postgresql": "stated::json ->> 'repo'",
}


def copy_repositories(apps: Any, schema_editor: Any) -> None:
    repo = _REPO[vendor := schema_editor.connection.vendor]
    fits = f"length({repo}) <= 200 AND {repo} <> '(none)'"
    if vendor == "postgresql":
        # This writes the table anew. An UPDATE would add to every index, and leave the old rows.
        value = f"CASE WHEN {fits} THEN {repo} ELSE '' END"
        schema_editor.execute(f"ALTER TABLE runs_run ALTER repo TYPE varchar(200) USING {value}")
    else:
        schema_editor.execute(f"UPDATE runs_run SET repo = {repo} WHERE {fits}")
    with schema_editor.connection.cursor() as cursor:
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
        # On SQLite, AddField alone would copy the whole table.
        migrations.RunSQL(
            "ALTER TABLE runs_run ADD COLUMN repo varchar(200) NOT NULL DEFAULT ''",
            "ALTER TABLE runs_run DROP COLUMN repo",
            state_operations=[
                migrations.AddField(
                    model_name="run",
                    name="repo",
                    field=models.CharField(blank=True, db_default="", max_length=200),
                ),
            ],
        ),
        migrations.RunPython(copy_repositories, migrations.RunPython.noop),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["project", "repo", "started_at", "id"], name="run_by_repo"),
        ),
    ]
