"""Whatever happens to the runs, and in whatever order, the figures equal a plain recount."""

from random import Random
from urllib.parse import parse_qsl

import pytest

from metrics.rollups.query import tally, tally_by, tally_by_day
from metrics.rollups.rebuild import update_rollups, wrong_days
from metrics.rollups.tallies import PARTS
from metrics.rollups.update import fold
from runs.days import ONE_DAY, start_of
from runs.models import LogArtifact
from runs.records import load_records
from runs.selectors.selection import Selection
from runs.serializers import exported_report
from runs.services.corrections import correct_class, delete_runs
from tests.support.histories import random_moment, random_run, recount, reports_of
from tests.support.reports import Api, make_project, store


@pytest.fixture(autouse=True)
def _new_york(settings):
    settings.TIME_ZONE = "America/New_York"


def send_history(api, rng, count=60):
    """Shuffled, repeated and late reports, of which only some have been folded."""
    runs = [random_run(rng, f"{rng.choice('aZé')}{number}") for number in range(count)]
    reports = [each for run in runs for each in reports_of(rng, run)]
    reports += rng.choices(reports, k=count // 2)
    rng.shuffle(reports)
    while reports:
        size = rng.choice([1, 5, 30])
        batch, reports = reports[:size], reports[size:]
        assert all(result["status"] < 300 for result in api.batch(batch).json()["results"])
        if rng.random() < 0.4:
            fold(api.project)
    return runs


def assert_recounted(api, rng, runs):
    assert api.summary() == recount(runs)
    for _ in range(4):
        since, until = sorted([random_moment(rng), random_moment(rng)])
        assert api.summary(since=since, until=until) == recount(runs, since=since, until=until)
        assert api.summary(since=since) == recount(runs, since=since)
    for where in ({"task": "a"}, {"task": "b", "model": "x"}, {"task": "a", "branch": "fix"}):
        assert api.summary(**where) == recount([r for r in runs if where.items() <= r.items()])
    labelled = [run for run in runs if run["labels"] == {"prompt": "v1"}]
    assert api.summary(**{"label.prompt": "v1"}) == recount(labelled)


@pytest.mark.parametrize("seed", range(4))
def test_shuffled_repeated_and_late_reports_equal_a_recount(api, seed):
    runs = send_history(api, rng := Random(seed))

    assert_recounted(api, rng, runs)
    assert wrong_days(api.project) == []


@pytest.mark.parametrize("seed", range(2))
def test_corrections_deletions_and_a_new_time_zone_equal_a_recount(api, settings, seed):
    runs = send_history(api, rng := Random(seed))
    fold(api.project)

    for run in rng.sample([run for run in runs if run["attempts"]], 8):
        stored, first = api.project.runs.get(run_id=run["run_id"]), run["attempts"][0]
        attempt = stored.attempts.get(stage=first["stage"], call=1, number=1)
        correct_class(stored, "quota", attempt=attempt)
        error = dict(first["error"]) if first["status"] == "failed" else None
        for same in (each for each in run["attempts"] if each.get("error") == error):
            same["error"]["class"] = "quota"
    doomed = Selection(api.project, where={"model": "y", "class": "timeout"}).runs()
    gone = {run.run_id for run in doomed}
    assert delete_runs(api.project, doomed) == len(gone) > 0
    runs = [run for run in runs if run["run_id"] not in gone]
    assert_recounted(api, rng, runs)

    settings.TIME_ZONE = "Asia/Kathmandu"
    assert_recounted(api, rng, runs)
    update_rollups()
    assert_recounted(api, rng, runs)
    assert wrong_days(api.project) == []


def test_every_count_of_runs_equals_the_list_that_its_key_filters(api):
    send_history(api, Random(0))
    selection = Selection(api.project, where={"model": "x"})

    counts = {k: n for part in PARTS for k, n in tally(selection, part=part).items() if "=" in k}

    assert len(counts) > 50
    for key, count in counts.items():
        filters = Selection.parse(api.project, dict(parse_qsl(key))).where
        assert selection.narrowed(filters).runs().count() == count, key


def test_tallies_by_day_and_by_value_equal_their_lists(api):
    send_history(api, Random(0))
    selection = Selection(api.project, where={"model": "x"})

    for day, figures in tally_by_day(selection).items():
        on_day = selection.between(start_of(day), start_of(day + ONE_DAY))
        assert figures["runs"] == on_day.runs().count()
    for dimension in ("task", "branch", "label.prompt"):
        counts = {
            value: figures["runs"] for value, figures in tally_by(selection, dimension).items()
        }
        assert len(counts) == 2
        assert counts == {v: selection.narrowed({dimension: v}).runs().count() for v in counts}


def test_export_gives_the_same_figures_elsewhere(api):
    send_history(api, Random(0))
    elsewhere = Api(make_project("elsewhere"))

    records = load_records(api.project.runs.all(), logs=LogArtifact.objects.all())
    store(elsewhere.project, *map(exported_report, records))

    assert elsewhere.summary() == api.summary()
    for part in PARTS:
        assert tally(Selection(elsewhere.project), part=part) == tally(
            Selection(api.project), part=part
        )
