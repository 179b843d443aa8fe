"""Give rollups their counts by task, and add those by model, agent and version together.

Sealed days have no runs left, so theirs come from the rollups that name a task. The other days
are recounted when the upgrade finishes.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable
from typing import Any

from django.db import migrations
from django.utils import timezone

COMBINED = ("task", "model", "agent", "agent_version")
SETUP = COMBINED[1:]
PARTS = ("figures", "groups", "retries", "activity", "tasks", "task_costs")
EXTERNAL = ("rate_limit", "timeout", "connection", "server_error", "auth", "permission", "quota")
OUTCOMES = ("succeeded", "failed", "skipped", "cancelled", "running")


def count_tasks(apps: Any, schema_editor: Any) -> None:
    rollups = apps.get_model("metrics", "Rollup").objects
    sealed = rollups.filter(sealed=True)
    for project, day in list(sealed.values_list("project", "day").distinct()):
        rows = list(sealed.filter(project=project, day=day))
        by_values = {(row.cut, *row.values): row for row in rows}
        for row in rows:
            if row.cut.startswith("task") and row.values:
                row.tasks, row.task_costs = _by_task(row.values[0], Counter(row.figures))
        for row in rows:
            if row.cut == "task":
                _add(by_values.get(("",)), row, PARTS[-2:])
            elif row.cut == ",".join(COMBINED):
                values = row.values[1:]
                for name, value in zip(SETUP, values, strict=False):
                    _add(by_values.get((name, value)), row, PARTS[-2:])
                blank = _setup_rollup(rollups.model, row, values)
                _add(by_values.setdefault((blank.cut, *values), blank), row, PARTS)
        for row in by_values.values():
            row.save()

    states = apps.get_model("metrics", "RollupState").objects
    states.filter(project__in=rollups.filter(sealed=False).values("project")).update(time_zone="")
    task = apps.get_model("metrics", "Task")
    names = apps.get_model("runs", "Run").objects.values_list("project", "task").distinct()
    task.objects.bulk_create(
        task(project_id=project, name=name, changed_at=timezone.now()) for project, name in names
    )


def _by_task(task: str, figures: Counter[str]) -> tuple[dict[str, int], dict[str, int]]:
    external = sum(figures[f"failure_class={name}"] for name in EXTERNAL)
    results = {
        "counted": figures["outcome=counted"],
        "external": external,
        f"s:{task}": figures["outcome=succeeded"],
        f"f:{task}": figures["outcome=failed"],
        f"e:{task}": external,
        f"u:{task}": figures["runs"] - figures["outcome=counted"],
    }
    costs = {
        f"c:{task}": sum(figures[f"cost_nano_usd:{outcome}"] for outcome in OUTCOMES),
        f"p:{task}": figures["cost_nano_usd:succeeded:known"],
        f"o:{task}": sum(figures[f"cost_nano_usd:{outcome}:known"] for outcome in OUTCOMES[1:]),
    }
    return dict(+Counter(results)), dict(+Counter(costs))


def _setup_rollup(model: Any, row: Any, values: list[str]) -> Any:
    key = hashlib.blake2b("\x00".join([*SETUP, *values]).encode(), digest_size=8).digest()
    return model(
        project_id=row.project_id,
        day=row.day,
        cut=",".join(SETUP),
        digest=int.from_bytes(key, signed=True),
        sealed=True,
        values=values,
        **{part: {} for part in PARTS},
    )


def _add(total: Any, row: Any, parts: Iterable[str]) -> None:
    for part in parts if total else ():
        setattr(total, part, dict(Counter(getattr(total, part)) + Counter(getattr(row, part))))


class Migration(migrations.Migration):
    dependencies = [("metrics", "0003_tasks"), ("runs", "0006_invocations")]
    operations = [migrations.RunPython(count_tasks)]
