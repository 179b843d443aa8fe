from datetime import timedelta

import pytest
from django.utils import timezone

from benchmarks.grouping import mistakes
from metrics.rollups.query import tally
from metrics.triage.groups import ranked_keys, summarise
from nexuscore.diagnosis.grouping import group_of
from runs.facts import digest
from runs.ingestion import classify
from runs.selectors.selection import Selection
from runs.services.corrections import revise
from runs.services.groups import correct_group, link_older_groups, reclassify_project
from tests.support.reports import failed, report, store

OURS = "Error: the widget broker said no"


def fail(project, run_id, stderr=OURS, **fields):
    return store(project, report(run_id, "failed", attempts=[failed(stderr=stderr)], **fields))


def states(project):
    counts = tally(selection := Selection(project), part="groups")
    groups = summarise(selection, ranked_keys(counts), counts)
    return {group.key: (group.shown_state, group.failed_runs) for group in groups}


def resolve(project, key):
    project.groups.filter(key=key).update(state="resolved", state_changed_at=timezone.now())


def soon():
    return (timezone.now() + timedelta(seconds=5)).isoformat()


@pytest.fixture
def fail_before_upgrade(project, monkeypatch):
    """Stores a failure under a grouping in which every cause is a group of its own."""

    def older(error_class, cause):
        return group_of(error_class, cause)._replace(key=f"{digest(cause) % 2**64:016x}")

    def fail_then(run_id, stderr):
        with monkeypatch.context() as patch:
            patch.setattr(classify, "group_of", older)
            run = fail(project, run_id, stderr)
        project.groups.update(version=1)
        return run.failure_group

    return fail_then


def test_one_fault_makes_one_group_and_different_faults_do_not_share_one():
    splits, merges = mistakes()
    assert (splits, merges) == ({}, [])


def test_resolved_failure_that_returns_after_an_upgrade_has_regressed(project, fail_before_upgrade):
    resolved = fail_before_upgrade("a", "Error: pod/api-7d9f8b6c5-x2k4q is stuck")
    other = fail_before_upgrade("b", "Error: pod/api-5c4b8d7f9-m9zzt is stuck")
    resolve(project, resolved)
    link_older_groups()

    fail(project, "c", "Error: pod/api-6f7d9c8b4-q2w4r is stuck", started_at=soon())
    revise(project, project.runs.all(), lambda record: True)

    assert states(project) == {resolved: ("regressed", 2), other: ("open", 1)}


def test_reclassifying_merges_older_groups_and_their_addresses_lead_on(
    project, fail_before_upgrade
):
    first = fail_before_upgrade("a", "Error: pod/api-7d9f8b6c5-x2k4q is stuck")
    second = fail_before_upgrade("b", "Error: pod/api-5c4b8d7f9-m9zzt is stuck")
    link_older_groups()

    reclassify_project(project)

    assert states(project) == {second: ("open", 2)}
    assert project.groups.get(key=first).moved_to == second


def test_failure_that_returns_under_a_reused_run_id_has_regressed(project):
    key = fail(project, "nightly").failure_group
    resolve(project, key)
    assert states(project) == {key: ("resolved", 1)}

    again = failed(stderr=OURS) | {"call": 2, "started_at": soon()}
    store(project, report("nightly", "failed", revision=1, attempts=[again]))

    assert states(project) == {key: ("regressed", 1)}


def test_correcting_a_group_covers_past_and_future_runs_until_it_is_undone(api):
    project = api.project
    key = fail(project, "past").failure_group

    correct_group(project.groups.get(), "setup")
    fail(project, "future")

    assert api.summary()["error_classes"] == {"setup": {"errors": 2, "failed_runs": 2}}
    assert states(project) == {key: ("open", 2)}
    correct_group(project.groups.get(), "")
    assert api.summary()["error_classes"] == {"unexpected": {"errors": 2, "failed_runs": 2}}


@pytest.mark.parametrize(
    ("cause", "one", "alike", "other"),
    [
        ("[Errno 2] No such file or directory: '{}'", "/a/in.csv", "/b/in.csv", "/a/keys.json"),
        ("ENOENT: no such file or directory, open '{}'", "d/r-17.md", "d/r-18.md", "d/plan.md"),
        ("connect ECONNREFUSED {}", "10.0.0.1:5432", "10.0.0.2:5432", "10.0.0.1:6379"),
        ("connect ECONNREFUSED ::1:{}", 41234, 52345, 6379),
        ("Failed to connect to db port {}: Connection refused", 41234, 52345, 5432),
        ("Connect call failed ('127.0.0.1', {})", 41234, 52345, 5432),
        ("Could not connect to http://localhost:{}/v1", 41234, 52345, 11434),
        ("ConnectError in {}", "app.py:12", "app.py:345", "db.py:12"),
    ],
)
def test_what_is_a_different_thing_to_fix_is_a_different_group(cause, one, alike, other):
    keys = [group_of("unexpected", cause.format(each)).key for each in (one, alike, other)]
    assert keys[0] == keys[1] != keys[2]
