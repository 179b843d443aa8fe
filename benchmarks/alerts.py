"""Simulate projects under the default alert rules: how often a healthy one alerts, and how soon a
broken one does. With --cost, time a check against a database instead.

    python benchmarks/alerts.py [--runs 100000] [--outages 100]
    python benchmarks/alerts.py --cost
"""

import argparse
import os
import random
import statistics
import tempfile
import time
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import django

folder = tempfile.TemporaryDirectory()
os.environ.pop("DATABASE_URL", None)
os.environ |= {"DJANGO_SETTINGS_MODULE": "nexusweb.settings", "NEXUS_DATA_DIR": folder.name}
django.setup()

from django.core.management import call_command  # noqa: E402
from django.db import connection  # noqa: E402
from django.utils import timezone  # noqa: E402

from metrics.alerts.evaluate import check_projects  # noqa: E402
from metrics.alerts.incidents import AlertState, decide  # noqa: E402
from metrics.alerts.models import Watch  # noqa: E402
from metrics.alerts.rules import rules_with  # noqa: E402
from metrics.alerts.services import add_channel  # noqa: E402
from metrics.alerts.snapshot import MOST_RUNS, RECENT_FOR, LiveRun, ProjectSnapshot  # noqa: E402
from metrics.triage.groups import GroupSummary  # noqa: E402
from runs.access.models import Project  # noqa: E402
from runs.ingestion.service import ingest  # noqa: E402
from runs.models import Run  # noqa: E402

TARGET = 0.9
START = datetime(2026, 1, 5, tzinfo=UTC)
USUAL_CLASSES = ["sandbox"] * 5 + ["invalid_output"] * 2 + ["timeout"] * 2 + ["patch_apply"]
OUTAGE_CLASSES = ["server_error"] * 3 + ["connection", "timeout"]
ONE_OFF_SHARE = 0.1
OUTAGE_RUNS = 100


class Simulation:
    """A project whose runs come at a steady pace, and are checked after each one."""

    def __init__(self, seed, *, runs_a_day, rate, window=30):
        self.random, self.pace, self.rate = random.Random(seed), timedelta(1 / runs_a_day), rate
        self.rules = rules_with({"rate": {"window": window}})
        self.now, self.memory = START, AlertState()
        self.runs, self.failures, self.groups = [], [], {}
        for _ in range(MOST_RUNS):
            self.add_run()
        self.since = self.now

    def step(self, outage_share=0.0):
        """Add a run, and return the kinds of the messages that follow."""
        self.add_run(outage_share)
        news = (run for run in self.failures if self.now - run.finished_at <= RECENT_FOR)
        groups = {run.failure_group: self.groups[run.failure_group] for run in news}
        snapshot = ProjectSnapshot(
            self.now, TARGET, self.since, self.runs, self.failures, self.now, START, groups
        )
        return [event.kind for event in decide(self.memory, snapshot, self.rules)]

    def add_run(self, outage_share=0.0):
        self.now += self.pace
        name, group = self.failure(outage_share)
        at, classes = self.now, frozenset({name} - {""})
        run = LiveRun(self.random.getrandbits(62), at, at, at, name, group, group, classes)
        self.runs = [run, *self.runs[: MOST_RUNS - 1]]
        if name:
            self.failures = [run, *self.failures[: MOST_RUNS - 1]]
            first = GroupSummary(group, name, group, "open", None, 0, 0, at, at, False)
            self.groups[group] = replace(self.groups.get(group, first), last_seen=at)

    def failure(self, outage_share):
        if self.random.random() < outage_share:
            name = self.random.choice(OUTAGE_CLASSES)
            return name, f"{name} in the outage"
        if self.random.random() < self.rate:
            return "", ""
        name = self.random.choice(USUAL_CLASSES)
        is_one_off = self.random.random() < ONE_OFF_SHARE
        return name, f"{name} {self.now if is_one_off else 'as usual'}"


def healthy(runs):
    print(f"Alerts in {runs:,} runs, at 100 a day and a target of {TARGET:.0%}")
    for rate in (0.99, 0.97, 0.95, 0.92, 0.90):
        for window in (30, 100):
            project = Simulation(1, runs_a_day=100, rate=rate, window=window)
            sent = Counter(kind for _ in range(runs) for kind in project.step())
            print(f"  true rate {rate:.0%}, window {window}: {dict(sent)}", flush=True)


def broken(outages):
    print(f"{outages} outages of {OUTAGE_RUNS} runs each, in a project that is usually at 97%")
    for runs_a_day in (1440, 100):
        for share in (1, 0.5, 0.3):
            trials = [outage(seed, runs_a_day, share) for seed in range(outages)]
            delays = sorted(delay for delay, _ in trials if delay)
            pairs = sum(sent["alert.fired"] == sent["alert.recovered"] == 1 for _, sent in trials)
            noticed = sum(bool(sent["alert.notice"]) for _, sent in trials)
            print(
                f"  {runs_a_day} runs a day, {share:.0%} hit: {len(delays)} found, after "
                f"{statistics.median(delays):g} runs (90% by {delays[len(delays) * 9 // 10]}); "
                f"{pairs} sent one alert and one recovery; {noticed} also a notice",
                flush=True,
            )


def outage(seed, runs_a_day, share):
    """The runs until the alert, and all that is sent until well after the outage."""
    project = Simulation(seed, runs_a_day=runs_a_day, rate=0.97)
    steps = [project.step(share * (n < OUTAGE_RUNS)) for n in range(2 * OUTAGE_RUNS)]
    delays = (n for n, kinds in enumerate(steps[:OUTAGE_RUNS], 1) if "alert.fired" in kinds)
    return next(delays, None), Counter(kind for kinds in steps for kind in kinds)


def cost():
    call_command("migrate", verbosity=0)
    project = Project.objects.create(slug="cost", name="Cost")
    add_channel(project, "email", actor="", origin="", name="Team", destination="a@example.com")
    error = {"last_error_class": "sandbox"}
    statuses = (["succeeded"] * 24 + ["failed"]) * 40
    ingest(
        project, ({"run_id": str(n), "status": s, "details": error} for n, s in enumerate(statuses))
    )
    for doublings in (0, 10):
        for step in range(doublings):
            double_history(step)
        connection.close()
        mark_as_unchecked()
        check_projects()
        idle_ms, full_ms = median_ms(lambda: None), median_ms(mark_as_unchecked)
        print(f"{Run.objects.count():,} runs: idle {idle_ms:.1f} ms, after a run {full_ms:.1f} ms")


def double_history(step):
    """Copy every run into the past, in SQL, since ingesting a million would take minutes."""
    columns = [field.column for field in Run._meta.fields if not field.primary_key]
    earlier = {
        name: f"datetime({name}, '-{2**step} days')"
        for name in ("started_at", "finished_at", "counted_at", "last_contact_at")
    }
    values = [{**earlier, "run_id": f"run_id || '-{step}'"}.get(name, name) for name in columns]
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA cache_size = -1000000")
        cursor.execute(
            f"INSERT INTO runs_run ({', '.join(columns)}) SELECT {', '.join(values)} FROM runs_run"
        )


def mark_as_unchecked():
    Watch.objects.update(checked_at=None)


def median_ms(prepare):
    times = []
    for _ in range(50):
        prepare()
        started = time.process_time()
        check_projects(now=timezone.now())
        times.append((time.process_time() - started) * 1000)
    return statistics.median(times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--outages", type=int, default=100)
    parser.add_argument("--cost", action="store_true")
    options = parser.parse_args()
    with folder:
        if options.cost:
            cost()
        else:
            broken(options.outages)
            healthy(options.runs)
