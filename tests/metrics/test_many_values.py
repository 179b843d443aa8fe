"""Rollups stay few when every run has a host and a label of its own, and figures stay exact."""

from collections import Counter
from datetime import timedelta
from random import Random

import pytest

from metrics.rollups import dimensions
from metrics.rollups.query import count_by, is_rolled_up, tally
from metrics.rollups.rebuild import rebuild, seal, wrong_days
from metrics.rollups.update import fold
from runs.days import start_of, today
from runs.selectors.selection import Selection
from runs.services.corrections import delete_runs
from tests.support.pages import runs_on
from tests.support.reports import store


@pytest.fixture(autouse=True)
def few_rollups(monkeypatch):
    monkeypatch.setattr(dimensions, "MOST_VALUES", 3)
    monkeypatch.setattr(dimensions, "_MOST_COMBINATIONS", 3)
    monkeypatch.setattr(dimensions, "MOST_LABEL_NAMES", 3)


def assert_exact(project):
    everything = Selection(project)
    for name in ("host", "task"):
        stored = Counter(project.runs.values_list(name, flat=True))
        assert +count_by(everything, name, "runs") == stored
        for value in [*stored, "absent"]:
            assert tally(everything.narrowed({name: value}))["runs"] == stored[value]
    both = everything.narrowed({"task": "t0", "model": "m"})
    assert tally(both)["runs"] == both.runs().count()


@pytest.mark.parametrize("seed", range(3))
def test_figures_are_exact_through_updates_deletions_and_a_rebuild(project, seed):
    rng, runs = Random(seed), [run for day in (1, 2, 4) for run in runs_on(day, succeeded=15)]
    for _ in range(8):
        for run in rng.sample(runs, 12):
            store(
                project,
                run
                | {"host": f"h{rng.randrange(9)}", "task": f"t{rng.randrange(6)}", "model": "m"},
            )
        delete_runs(project, project.runs.filter(host=f"h{rng.randrange(9)}"))
        assert_exact(project)
        fold(project)
        assert wrong_days(project) == []
    assert project.rollups.filter(cut="host").count() <= 3 * 4
    rebuild(project)
    assert_exact(project)


def test_sealing_keeps_the_totals_and_the_commonest_values(project):
    store(project, *(run | {"host": run["run_id"]} for run in runs_on(3, succeeded=20)))
    store(project, *runs_on(3, succeeded=5, host="usual"))
    seal(project, start_of(today() - timedelta(days=1)))
    assert tally(Selection(project))["runs"] == 25
    assert tally(Selection(project, where={"host": "usual"}))["runs"] == 5
    assert project.rollups.filter(cut="host").count() == 4


def assert_labels_exact(project):
    everything = Selection(project)
    for name in (f"n{number}" for number in range(8)):
        stored = Counter(run.labels[name] for run in project.runs.all() if name in run.labels)
        assert +count_by(everything, f"label.{name}", "runs") == stored
        for value in [*stored, "absent"]:
            assert tally(everything.narrowed({f"label.{name}": value}))["runs"] == stored[value]


@pytest.mark.parametrize("seed", range(3))
def test_label_names_are_bounded_and_their_figures_exact(project, seed):
    rng, runs = Random(seed), [run for day in (1, 2) for run in runs_on(day, succeeded=10)]
    for _ in range(5):
        for run in rng.sample(runs, 8):
            labels = {f"n{rng.randrange(8)}": f"v{rng.randrange(6)}" for _ in range(2)}
            store(project, run | {"labels": labels, "host": f"h{rng.randrange(4)}"})
        delete_runs(project, project.runs.filter(host=f"h{rng.randrange(4)}"))
        assert_labels_exact(project)
        fold(project)
        assert wrong_days(project) == []
    names = project.rollups.filter(cut__startswith="label.").values("day", "cut").distinct()
    assert names.count() <= 2 * 4
    rebuild(project)
    assert_labels_exact(project)


def test_a_usual_label_stays_rolled_up_beside_names_that_are_ids(project):
    runs = runs_on(1, succeeded=20)
    store(project, *(run | {"labels": {"prompt": "v1", run["run_id"]: "x"}} for run in runs))
    fold(project)
    assert project.rollups.filter(cut__startswith="label.").count() == 4
    assert is_rolled_up(Selection(project), "label.prompt")
