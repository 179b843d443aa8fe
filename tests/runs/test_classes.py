from io import StringIO

import pytest
from django.core.management import call_command

from runs.services.corrections import correct_class, delete_runs
from tests.support.reports import failed, report, store

THROTTLE = "anthropic.RateLimitError: Error code: 429 - rate_limit_error"
OURS = "Error: the widget broker said no"
RULES = """
[[rule]]
name = "broker"
class = "server_error"
pattern = "widget broker"
"""


def error_of(run):
    return run["attempts"][0]["error"]


def reclassify(*args):
    call_command("reclassify", *args, stdout=(printed := StringIO()))
    return printed.getvalue()


@pytest.mark.parametrize("stream", ["stdout", "stderr", "output"])
def test_failure_without_a_class_is_diagnosed_from_its_logs(api, stream):
    logs = [{"stream": stream, "text": f"starting\n{THROTTLE}\n"}]

    error = error_of(api.send(report(attempts=[failed(logs=logs)])))

    assert (error["class"], error["classified_by"]) == ("rate_limit", "server")
    assert (error["cause"], error["stream"], error["line"]) == (THROTTLE, stream, 2)


def test_failure_without_a_class_is_diagnosed_from_its_message(api):
    assert error_of(api.send(report(attempts=[failed(None, THROTTLE)])))["class"] == "rate_limit"


def test_class_that_was_sent_beats_the_logs(api):
    error = error_of(api.send(report(attempts=[failed("Quota", stderr=THROTTLE)])))

    assert (error["class"], error["classified_by"], error["cause"]) == ("quota", "sender", THROTTLE)


def test_unknown_class_is_unexpected_and_its_name_is_kept(api):
    error = error_of(api.send(report(attempts=[failed("gremlins")])))
    bare = api.send(report("bare", details={"last_error_class": "gremlins"}))

    assert (error["class"], error["sent_class"]) == ("unexpected", "gremlins")
    assert bare["last_error_class"] == "unexpected"
    assert bare["details"]["sent_last_error_class"] == "gremlins"


@pytest.mark.parametrize(
    "fields", [{"attempts": [failed("timeout")]}, {"details": {"last_error_class": "timeout"}}]
)
def test_no_report_overrides_a_class_that_a_person_set(api, fields):
    run = store(api.project, report(status="failed", **fields))
    correct_class(run, "quota")

    api.send(report(status="failed", revision=9, failure_class="auth", **fields))
    assert api.summary()["error_classes"] == {"quota": {"errors": 1, "failed_runs": 1}}

    correct_class(run, "")
    assert (api.run()["last_error_class"], api.run()["failure_class"]) == ("timeout", "auth")


def test_reclassify_changes_only_what_the_server_diagnosed(api):
    project = api.project
    store(project, report("server", "failed", attempts=[failed(stderr=OURS)]))
    store(project, report("sender", "failed", attempts=[failed("timeout", stderr=OURS)]))
    correct_class(
        store(project, report("person", "failed", attempts=[failed(stderr=OURS)])), "auth"
    )
    project.rules_toml = RULES
    project.save()

    assert "1 unexpected -> server_error" in reclassify("--dry-run")
    assert set(api.summary()["error_classes"]) == {"unexpected", "timeout", "auth"}
    reclassify()
    assert set(api.summary()["error_classes"]) == {"server_error", "timeout", "auth"}
    assert "0 error(s) changed" in reclassify()


def test_project_rules_apply_to_new_reports(api):
    api.project.rules_toml = RULES
    api.project.save()

    error = error_of(api.send(report(attempts=[failed(stderr=OURS)])))

    assert error["class"] == "server_error"
    assert "broker" in error["rule"]


def test_deleting_runs_removes_the_groups_that_only_they_had(project):
    store(project, report("leak", "failed", attempts=[failed(stderr="Error: hunter2 was refused")]))
    for run_id in ("gone", "kept"):
        store(project, report(run_id, "failed", attempts=[failed(stderr=OURS)]))

    delete_runs(project, project.runs.exclude(run_id="kept"))

    assert [group.pattern for group in project.groups.all()] == [OURS]


def test_sandbox_violation_is_audited_once(project):
    attempts = [failed("sandbox_security", "import of socket is forbidden")]

    store(project, report(status="running", attempts=attempts))
    store(project, report(status="failed", revision=1, attempts=attempts))

    [entry] = project.audit_entries.all()
    assert entry.detail == "Run run-1: import of socket is forbidden"


def test_reclassify_gives_a_class_to_what_an_older_runner_did_not_know(api):
    attempt = failed("unexpected", "failed to write", stderr="OSError: No space left on device")
    attempt["error"]["rule"] = "program.files"
    api.send(report(status="failed", attempts=[attempt]))

    assert "1 unexpected -> resources" in reclassify()
    assert api.summary()["families"] == {"environment": {"failed_runs": 1}}
    assert "0 error(s) changed" in reclassify()


def test_correction_applies_to_the_identical_attempts_of_its_run(api):
    attempts = [failed(stderr=OURS), failed(stderr=THROTTLE), failed(stderr=OURS)]

    correct_class(store(api.project, report(status="failed", attempts=attempts)), "quota")

    classes = [attempt["error"]["class"] for attempt in api.run()["attempts"]]
    assert classes == ["quota", "rate_limit", "quota"]
