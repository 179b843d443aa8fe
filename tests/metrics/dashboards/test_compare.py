from datetime import timedelta

from metrics.dashboards import facets
from runs.days import today
from tests.support.pages import runs_on
from tests.support.reports import store

PAGE = "/projects/demo/compare/"


def test_the_newest_version_is_held_against_the_one_before_it(project, show):
    store(project, *runs_on(9, succeeded=60, agent_version="f00d"))
    store(project, *runs_on(5, succeeded=20, failures=20, agent_version="beef"))
    store(project, *runs_on(1, succeeded=19, failures=1, agent_version="cafe"))
    assert show(PAGE).answer == (
        "cafe does better than beef: 95% (19 of 20) of runs succeeded, against 50% (20 of 40)."
    )
    assert show(PAGE, baseline="f00d").answer.startswith(
        "No clear difference between cafe and f00d"
    )


def test_a_small_sample_is_said_to_be_possibly_chance(project, show):
    store(project, *runs_on(1, succeeded=3, model="new"))
    store(project, *runs_on(1, succeeded=2, failures=2, model="old"))
    page = show(PAGE)
    assert page.answer.startswith("No clear difference between new and old")
    assert "It may be chance." in page.text


def test_the_chosen_day_counts_as_after(project, show):
    store(project, *runs_on(3, succeeded=20), *runs_on(2, succeeded=5, failures=15))
    answer = show(PAGE, by="date", on=today() - timedelta(days=2)).answer
    assert answer.endswith("25% (5 of 20) of runs succeeded, against 100% (20 of 20).")
    assert "nothing to compare" in show(PAGE, by="date", on=today() - timedelta(days=99)).answer


def test_the_newest_of_many_values_is_shown_however_few_its_runs(project, show):
    for day in range(2, 17):
        store(project, *runs_on(day, succeeded=2, labels={"prompt": f"p{day}"}))
    store(project, *runs_on(1, succeeded=1, labels={"prompt": "latest"}))
    page = show(PAGE, by="label.prompt")
    assert "between latest and p2:" in page.answer
    assert "4 other values are left out." in page.text


def test_a_mix_that_no_rollup_holds_reads_only_the_latest_runs(project, show, monkeypatch):
    monkeypatch.setattr(facets, "MOST_UNROLLED_RUNS", 4)
    store(project, *runs_on(5, failures=9, host="ci", model="a"))
    for day, model in ((2, "a"), (1, "b")):
        store(project, *runs_on(day, succeeded=2, host="ci", model=model))
    page = show(PAGE, by="model", host="ci")
    assert page.answer.endswith("100% (2 of 2) of runs succeeded, against 100% (2 of 2).")
    assert "Only runs since" in page.text


def test_runs_that_state_no_model_are_said_to_state_none(project, show):
    store(project, *runs_on(1, succeeded=2))
    assert "states “Model”, so there is nothing to compare" in show(PAGE).answer


def test_long_names_that_differ_only_at_their_ends_can_be_told_apart(project, show):
    models = [f"eu.anthropic.claude-sonnet-4-5-20250929-v{number}" for number in (1, 2)]
    for model in models:
        store(project, *runs_on(1, failures=1, model=model))
    assert "Class" + "".join(models) in show(PAGE).text


def test_the_newest_version_is_the_same_in_every_range(project, show):
    store(project, *runs_on(40, succeeded=1, agent_version="old"))
    for days_ago, version in ((5, "new"), (4, "old")):
        store(project, *runs_on(days_ago, succeeded=3, agent_version=version))
    for days in (7, 90):
        assert "between new and old" in show("/projects/demo/compare/", days=days).answer


def test_before_and_after_waits_for_a_date_and_says_when_the_range_is_too_narrow(project, show):
    store(project, *runs_on(20, succeeded=3), *runs_on(2, succeeded=3))
    assert show("/projects/demo/compare/", by="date").answer.startswith("Choose the first day")
    narrow = show("/projects/demo/compare/", by="date", days=7, on=today() - timedelta(days=10))
    assert show(dict(narrow.links)["Compare over all time"]).answer.startswith(
        "No clear difference"
    )
