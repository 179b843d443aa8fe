"""Corrections of one run and of its whole group, in any order."""

import pytest
from django.urls import reverse

from metrics.rollups.query import tally
from metrics.triage.groups import ranked_keys, summarise
from nexusweb.retention.services import purge
from runs.selectors.selection import Selection
from runs.services.corrections import delete_runs
from runs.services.groups import correct_group
from tests.support.reports import failed, report, store

CAUSE = "Slow down"


@pytest.fixture(params=["with attempts", "without"])
def throttled(project, request):
    details = {"last_error_class": "rate_limit", "error_summary": CAUSE}
    fields = {"details": details}
    if request.param == "with attempts":
        fields = {"attempts": [failed("rate_limit", CAUSE)]}
    return lambda run_id: store(project, report(run_id, "failed", **fields))


def rows(project):
    counts = tally(selection := Selection(project), part="groups")
    groups = summarise(selection, ranked_keys(counts), counts)
    return [(group.error_class, group.pattern, group.state, group.runs) for group in groups]


def change_class(client, run, error_class):
    path = reverse("run-correct", args=["demo", run.pk])
    said = client.post(path, {"class": error_class}, follow=True).context["messages"]
    run.refresh_from_db()
    return run.failure_class, *map(str, said)


def test_one_run_can_differ_from_its_corrected_group(project, engineer, throttled):
    run = throttled("one")
    correct_group(project.groups.get(), "quota")
    assert change_class(engineer, run, "") == ("quota", "The class is still “Out of quota”.")
    now, said = change_class(engineer, run, "rate_limit")
    assert (now, "now “Rate limited”" in said) == ("rate_limit", True)
    assert change_class(engineer, run, "")[0] == throttled("two").failure_class == "quota"


@pytest.mark.parametrize("is_run_first", [True, False])
def test_a_run_and_its_group_corrected_alike_are_one_row(
    project, engineer, throttled, is_run_first
):
    run, _ = throttled("one"), throttled("two")
    group = project.groups.get()
    steps = [lambda: correct_group(group, "quota"), lambda: change_class(engineer, run, "quota")]
    for step in reversed(steps) if is_run_first else steps:
        step()
    assert rows(project) == [("quota", CAUSE, "open", 2)]
    correct_group(group, "")
    assert sorted(rows(project)) == [("quota", CAUSE, "open", 1), ("rate_limit", CAUSE, "open", 1)]


def test_the_audit_trail_has_a_failures_title_for_as_long_as_its_page(project, admin, throttled):
    throttled("a")
    key, trail = project.groups.get().key, reverse("project-audit", args=["demo"])
    admin.post(reverse("failure-class", args=["demo", key]), {"class": "quota"})
    assert f"{CAUSE}: Rate limited → Out of quota" in admin.get(trail).text
    delete_runs(project, project.runs.all())
    assert f"{key}: Rate limited → Out of quota" in admin.get(trail).text


def test_deleting_its_runs_erases_a_failures_text_but_not_its_triage(project, viewer, throttled):
    throttled("one")
    correct_group(project.groups.get(), "quota")
    project.groups.update(state="ignored")
    delete_runs(project, project.runs.all())
    assert [group.pattern for group in project.groups.all()] == [""]
    throttled("two")
    assert rows(project) == [("quota", CAUSE, "ignored", 1)]


def test_undoing_a_correction_after_its_runs_have_expired_frees_the_other_class(project, throttled):
    throttled("one")
    correct_group(group := project.groups.get(), "quota")
    purge(project.runs.all())
    correct_group(group, "")
    run = store(project, report("two", "failed", attempts=[failed("quota", CAUSE)]))
    assert project.groups.get(key=run.failure_group).error_class == "quota"
