"""The rule `missed` replaces `silence`, and takes over its settings and its open alert."""

import json
from typing import Any

from django.db import migrations
from django.utils import timezone


def replace_silence(apps: Any, schema_editor: Any) -> None:
    for watch in apps.get_model("alerts", "Watch").objects.all():
        silence = watch.rules.pop("silence", {})
        if silence.get("is_on"):
            watch.rules["missed"] = {"hours": 26, **silence}
        else:
            # Tasks that stopped long before the upgrade are history.
            watch.rules["missed"] = {"on_since": timezone.now().isoformat()}
            watch.rules["missed"] |= {"is_on": False} if "is_on" in silence else {}
        memory = json.dumps(watch.memory).replace('"silence:"', '"missed:"')
        watch.memory = json.loads(memory.replace('"rule": "silence"', '"rule": "missed"'))
        watch.save()


class Migration(migrations.Migration):
    dependencies = [("alerts", "0003_channel_created_by")]
    operations = [migrations.RunPython(replace_silence)]
