"""Measure comparisons within tasks, missed runs, and the speed of Compare and Tasks.

    python -m benchmarks.tasks verdicts RESULTS.csv [--trials 500]
    python -m benchmarks.tasks schedules
    python -m benchmarks.tasks speed [--runs 1000000] [--tasks 2000] [--days 90]

RESULTS.csv has a row for each task, and for each agent a column of its passes out of five.
"""

import argparse
import csv
import os
import tempfile
import time
from collections import Counter
from datetime import timedelta
from pathlib import Path
from random import Random
from statistics import median

import django

folder = tempfile.TemporaryDirectory()
os.environ.pop("DATABASE_URL", None)
os.environ |= {"DJANGO_SETTINGS_MODULE": "nexusweb.settings", "NEXUS_DATA_DIR": folder.name}
django.setup()

from django.contrib.auth.models import User  # noqa: E402
from django.core.management import call_command  # noqa: E402
from django.db import connection, transaction  # noqa: E402
from django.test import Client, override_settings  # noqa: E402

from metrics.models import Rollup, Task  # noqa: E402
from metrics.rollups.rebuild import update_rollups  # noqa: E402
from metrics.statistics import change  # noqa: E402
from metrics.tasks.results import judge  # noqa: E402
from metrics.tasks.services import update_tasks  # noqa: E402
from runs.access.models import Project  # noqa: E402
from runs.days import start_of, today  # noqa: E402
from runs.ingestion.service import ingest  # noqa: E402
from runs.models import Run  # noqa: E402
from tests.support import simulations as sim  # noqa: E402

GAP = 0.08


def verdicts(path, trials):
    _, *rows = csv.reader(path.read_text().splitlines())
    agents = [[int(passes) / 5 for passes in each] for each in list(zip(*rows, strict=True))[1:]]
    for name, mixes, outage, gap in (
        ("Itself, changing mix", True, 0, 0),
        ("Itself, one outage", False, 0.9, 0),
        ("Itself, changing mix and one outage", True, 0.9, 0),
        ("8 points better, same mix", False, 0, GAP),
        ("8 points better, changing mix", True, 0, GAP),
    ):
        rng, within, overall = Random(1), Counter(), 0
        for trial in range(trials):
            rates = agents[trial % len(agents)]
            lift = gap / (1 - sum(rates) / len(rates))
            better = [rate + (1 - rate) * lift for rate in rates]
            old_mix, new_mix = (sim.random_mix(rng, rates) if mixes else None for _ in "ab")
            old = sim.random_side(rng, rates, mix=old_mix)
            new = sim.random_side(rng, better, mix=new_mix, later=True, outage=outage)
            within[judge(new, old).verdict] += 1
            overall += change(new.rate, old.rate).is_clear
        clear = within["better"] + (0 if gap else within["worse"])
        print(f"{name}: {clear / trials:.1%} ({overall / trials:.1%} if pooled) {dict(within)}")


def schedules():
    for name, cron in sim.CRONS.items():
        days, seeds = {"hourly": (14, 5), "office hours": (42, 5)}.get(name, (120, 20))
        histories = [sim.scheduled_starts(Random(seed), cron, days=days) for seed in range(seeds)]
        for stated in (cron, None):
            alarms = sum(sim.false_alarms(starts, stated) for starts in histories)
            deaths = [(starts[:-n], starts[-n]) for starts in histories for n in range(1, 6)]
            found = [(sim.expected_after(starts, stated), due) for starts, due in deaths]
            hours = [(e.overdue_at - due) / timedelta(hours=1) for e, due in found if e]
            print(
                f"{name}, {'stated' if stated else 'rhythm'}: {alarms} false alarms in "
                f"{sum(map(len, histories))} runs; {len(hours)} of {len(deaths)} deaths found, "
                f"after {median(hours):.1f} h (at most {max(hours):.1f})"
            )
    for per_day in (0.3, 1, 3, 10):
        histories = [sim.starts_on_demand(Random(seed), per_day, days=60) for seed in range(50)]
        alarms, runs = sum(map(sim.false_alarms, histories)), sum(map(len, histories))
        print(f"on demand, {per_day} a day: {alarms} false alarms in {runs} runs")


def speed(runs, tasks, days):
    call_command("migrate", verbosity=0)
    project, rng = Project.objects.create(slug="big", name="Big"), Random(1)
    start = start_of(today() - timedelta(days=1))
    reports = (
        _report(rng, n, tasks, start + timedelta(n / (runs / days))) for n in range(runs // days)
    )
    while batch := [report for _, report in zip(range(1000), reports, strict=False)]:
        ingest(project, batch)
    update_rollups()
    _copy_day(days)
    began = time.process_time()
    update_tasks()
    print(f"{Run.objects.count():,} runs and {Task.objects.count():,} tasks over {days} days")
    print(f"Updating every task: {time.process_time() - began:.1f} s of CPU")
    client = Client(headers={"Host": "localhost"})
    client.force_login(User.objects.create_superuser("admin"))
    for page in ("tasks/?", "compare/?", "compare/?by=model&", "?"):
        for days_shown in ("30", "all"):
            wall, cpu = zip(
                *(_timed(client, f"{page}days={days_shown}") for _ in range(3)), strict=True
            )
            print(f"{page}days={days_shown}: {median(wall):.2f} s, {median(cpu):.2f} s of CPU")


def _report(rng, number, tasks, at):
    is_failed = rng.random() < 0.1
    return {
        "run_id": str(number),
        "status": "failed" if is_failed else "succeeded",
        "failure_class": rng.choice(["sandbox", "timeout"]) if is_failed else None,
        "started_at": at.isoformat(),
        "finished_at": at.isoformat(),
        "task": f"task-{rng.randrange(tasks)}",
        "agent": "agent",
        "agent_version": rng.choice(["1.0", "2.0"]),
        "model": rng.choice("abc"),
        "cost_usd": rng.random(),
    }


@transaction.atomic
def _copy_day(days):
    """Copy the runs and rollups into each earlier day, since ingesting them would take minutes."""
    times = dict.fromkeys(
        ("started_at", "finished_at", "counted_at"), "datetime({}, -n || ' days')"
    )
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA cache_size = -1000000")
        for model, moved in (
            (Run, times | {"run_id": "n || '-' || {}"}),
            (Rollup, {"day": "date({}, -n || ' days')"}),
        ):
            columns = [f.column for f in model._meta.fields if not f.primary_key]
            values = (moved.get(name, "{}").format(f'"{name}"') for name in columns)
            names, table = ", ".join(f'"{name}"' for name in columns), model._meta.db_table
            cursor.execute(
                f"WITH RECURSIVE ago(n) AS (SELECT {days - 1} UNION ALL SELECT n - 1 FROM ago "
                f"WHERE n > 1) INSERT INTO {table} ({names}) SELECT {', '.join(values)} "
                f"FROM ago CROSS JOIN {table}"
            )


def _timed(client, page):
    plain = {"staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"}}
    with override_settings(STORAGES=plain):
        wall, cpu = time.perf_counter(), time.process_time()
        assert client.get(f"/projects/big/{page}").status_code == 200
        return time.perf_counter() - wall, time.process_time() - cpu


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["verdicts", "schedules", "speed"])
    parser.add_argument("results", type=Path, nargs="?")
    for flag, default in (("trials", 500), ("runs", 1_000_000), ("tasks", 2000), ("days", 90)):
        parser.add_argument(f"--{flag}", type=int, default=default)
    options = parser.parse_args()
    with folder:
        if options.what == "verdicts":
            verdicts(options.results or parser.error("name the file of results"), options.trials)
        elif options.what == "schedules":
            schedules()
        else:
            speed(options.runs, options.tasks, options.days)
