from io import StringIO
from random import Random

import pytest
from django.core.management import CommandError, call_command

from metrics.changes import Changes
from metrics.rollups.query import tally, tally_by
from nexuscore.diagnosis import diagnose
from nexusweb.sample import views
from nexusweb.sample.output import OUTPUT_OF_CLASS
from nexusweb.sample.seeding import seed
from runs.models import Run
from runs.selectors.selection import Selection
from tests.support.reports import make_project, report, store
from tests.support.users import make_user, signed_in

pytestmark = pytest.mark.django_db


def test_runs_are_spread_over_sample_projects_within_the_days_and_add_up():
    seed(runs=7, projects=2, days=3)
    samples = seed(runs=3, projects=2, days=3)

    counts = {p.slug: tally(Selection.parse(p, {"days": "3"}))["runs"] for p in samples}
    assert counts == {"sample-1": 6, "sample-2": 4}
    assert all(project.is_sample for project in samples)


def test_a_second_click_on_load_sample_data_adds_nothing(monkeypatch):
    monkeypatch.setattr(views, "SAMPLE_RUNS", (3, 2, 1))
    admin = signed_in(make_user("root", is_superuser=True))

    for _ in range(2):
        page = admin.post("/sample/", follow=True)

    assert Run.objects.count() == 6
    assert page.content.decode().count("Sample data") == 3


def test_history_holds_a_regression_and_retries_that_do_and_do_not_help():
    [project] = seed(runs=500, projects=1, days=30)

    versions = tally_by(Selection(project), "agent_version")
    rates = {v: t["outcome=succeeded"] / t["outcome=counted"] for v, t in versions.items()}
    retries = tally(Selection(project), part="retries")
    assert min(rates, key=rates.get) == "1.5.0"
    changes = Changes.of(Selection(project))
    assert changes.by_state.keys() == {"open", "merged", "reverted", "closed"}
    assert project.syncs.exists()
    assert retries["attempts:rate_limit:2:succeeded"] > retries["attempts:rate_limit:2:failed"]
    assert (
        retries["attempts:invalid_output:2:succeeded"] < retries["attempts:invalid_output:2:failed"]
    )


@pytest.mark.parametrize("error_class", OUTPUT_OF_CLASS)
def test_logs_fit_their_errors(error_class):
    stdout, stderr = OUTPUT_OF_CLASS[error_class](Random(0), "gpt-4.1")
    kind = "sandbox" if error_class == "sandbox" else "agent"

    assert diagnose(stdout=stdout, stderr=stderr, exit_code=1, kind=kind).error_class == error_class


def test_samples_are_never_mixed_with_real_runs():
    store(project := make_project("sample-1"), report())

    with pytest.raises(CommandError, match="real runs"):
        call_command("seed", "--runs=5", stdout=StringIO())

    assert project.runs.count() == 1
