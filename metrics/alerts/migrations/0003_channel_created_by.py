from typing import Any

from django.db import migrations, models


def copy_from_audit_trail(apps: Any, schema_editor: Any) -> None:
    """A channel's entry was written just after it, under a lock on the project's channels."""
    added = apps.get_model("access", "AuditEntry").objects.filter(action="channel.added")
    channels = apps.get_model("alerts", "Channel").objects
    for key, project, created_at in list(channels.values_list("pk", "project", "created_at")):
        if entry := added.filter(project=project, at__gte=created_at).order_by("at").first():
            channels.filter(pk=key).update(created_by=entry.actor)


class Migration(migrations.Migration):
    dependencies = [
        ("access", "0002_submissions"),
        ("alerts", "0002_channel_language"),
    ]

    operations = [
        migrations.AddField(
            model_name="channel",
            name="created_by",
            field=models.CharField(blank=True, db_default="", max_length=200),
        ),
        migrations.RunPython(copy_from_audit_trail, migrations.RunPython.noop),
    ]
