import base64
import json
from datetime import UTC, datetime
from decimal import Decimal
from urllib.parse import quote

import pytest
from django.apps import apps

from metrics.rollups.query import tally, tally_by
from metrics.rollups.rebuild import wrong_days
from metrics.rollups.update import fold
from nexuscore.evidence.truncate import MAX_LOG_BYTES
from nexusweb.scrubbing.erasers import Eraser, ValueEraser
from nexusweb.scrubbing.service import scrub
from runs.access.audit import audit
from runs.access.models import AuditEntry
from runs.ingestion import parse
from runs.models import LogArtifact
from runs.prices.services import set_price
from runs.selectors.selection import Selection
from tests.support.reports import failed, report, store, succeeded
from tests.support.secrets import github_token, leaks, password, slack_webhook_url

VALUE = password()
GONE = "[REDACTED:known_secret]"
STARTED = "2025-03-04T10:00:00Z"


def everything_stored():
    rows = [list(model._base_manager.order_by("pk").values()) for model in apps.get_models()]
    return repr(rows) + "".join(log.text for log in LogArtifact.objects.all())


def leaky_report(value, run_id="run-1", **fields):
    attempt = failed(
        stderr=f"starting\nRuntimeError: cannot use {value} here\n",
        stdout=f"sent {value}",
        command=f"deploy {value}",
        details={"seen": [value]},
    )
    return report(
        run_id,
        "failed",
        started_at=STARTED,
        task=f"deploy {value}",
        branch=value,
        labels={"with": value, value: "named"},
        details={"nested": {value: value}},
        unheard_of=value,
        attempts=[attempt],
        **fields,
    )


def seal(project):
    """As retention leaves a day: its rollups and groups, without its runs."""
    fold(project)
    project.rollups.update(sealed=True)
    project.runs.all().delete()
    project.sealed_before = datetime(2025, 4, 1, tzinfo=UTC)
    project.save()


@pytest.fixture
def under_older_rules(project, monkeypatch):
    """Stores reports as a server did that knew no secret."""

    def store_unredacted(*reports):
        with monkeypatch.context() as patch:
            patch.setattr(parse, "redact_sensitive_text", lambda text: text)
            patch.setattr(parse, "redact_json", lambda data: data)
            store(project, *reports)
        parse._clean_short_text.cache_clear()

    return store_unredacted


@pytest.mark.parametrize("folded", [True, False])
def test_a_value_goes_from_every_table_and_the_figures_stay(api, project, folded):
    store(project, leaky_report(VALUE), leaky_report(VALUE, "run-2"), report("clean"))
    audit(project, actor="someone", action="project.changed", detail=f"to {VALUE}")
    if folded:
        fold(project)
    before = api.summary()

    result = scrub(ValueEraser(VALUE))

    assert len(result.runs) == 2
    assert not leaks(VALUE, everything_stored())
    assert api.summary() == before
    assert wrong_days(project) == []
    assert api.log(api.run()["attempts"][0]) == f"starting\nRuntimeError: cannot use {GONE} here\n"
    assert sorted(api.run_ids(**{"label.with": GONE})) == ["run-1", "run-2"]


def test_a_sealed_day_with_too_many_labels_is_scrubbed(project):
    runs = (report(f"r{n}", labels={VALUE: f"v{n}", f"id-{n}": "x"}) for n in range(60))
    store(project, *(run | {"started_at": STARTED} for run in runs))
    seal(project)
    scrub(ValueEraser(VALUE))
    assert not leaks(VALUE, everything_stored())
    assert tally(Selection(project))["runs"] == 60


def test_its_encodings_go_too(api, project):
    value = f'{VALUE} "é/+'
    spellings = [base64.b64encode(value.encode()).decode(), quote(value), json.dumps(value)]
    store(project, report(attempts=[failed(stderr="\n".join(f"saw /{s}" for s in spellings))]))
    scrub(ValueEraser(value))
    assert api.log(api.run()["attempts"][0]).count(GONE) == 3
    assert not leaks(VALUE, everything_stored())


def test_a_value_that_was_clipped_goes(project):
    store(
        project,
        report(task="t " * 89 + VALUE * 2, attempts=[failed("auth", "e " * 241 + "gpt-" + VALUE)]),
    )
    seal(project)
    assert leaks(VALUE, everything_stored())
    scrub(ValueEraser(VALUE * 2))
    assert not leaks(VALUE, everything_stored())


def test_a_dry_run_counts_the_same_and_changes_nothing(project):
    store(project, leaky_report(VALUE), report("clean"))
    before = everything_stored()
    foretold = scrub(ValueEraser(VALUE), dry_run=True)
    assert everything_stored() == before
    assert foretold.counts() == scrub(ValueEraser(VALUE)).counts()


def test_the_audit_entry_counts_what_changed_without_the_value(project):
    store(project, report(task=VALUE))
    scrub(ValueEraser(VALUE))
    scrub(ValueEraser(VALUE))
    assert [entry.detail for entry in AuditEntry.objects.order_by("pk")] == [
        "Applied the removal of one value. Changed runs: 1.",
        "Applied the removal of one value. Changed nothing.",
    ]


@pytest.mark.parametrize("sealed", [True, False])
def test_a_group_keeps_its_state_and_its_runs(project, sealed):
    value = "correct-horse-42-battery"
    store(project, leaky_report(value))
    project.groups.update(state="ignored")
    if sealed:
        seal(project)
    scrub(ValueEraser(value))
    group = project.groups.get()
    assert (group.state, group.pattern) == ("ignored", f"RuntimeError: cannot use {GONE} here")
    assert tally(Selection(project), part="groups") == {
        f"{name}{group.key}": 1 for name in ("failure_group=", "group=", "errors:")
    }
    assert "horse" not in everything_stored()


def test_sealed_days_are_renamed_and_add_up(project):
    other = password(1)
    store(project, leaky_report(VALUE), leaky_report(other, "run-2"))
    seal(project)
    scrub(ValueEraser(VALUE))
    scrub(ValueEraser(other))
    assert not leaks(VALUE, everything_stored())
    assert tally(Selection(project, where={"branch": GONE}))["runs"] == 2
    assert tally_by(Selection(project), f"label.{GONE}")["named"]["runs"] == 2


def test_run_ids_and_stages_are_renamed_and_stay_apart(api, project):
    encoded = base64.b64encode(VALUE.encode()).decode()
    attempts = [failed("timeout", stage=VALUE), succeeded(stage=VALUE), succeeded(stage=encoded)]
    run = store(project, report(encoded), report(VALUE, attempts=attempts))
    scrub(ValueEraser(VALUE))
    stored = api.run(f"{GONE}-{run.pk}")
    assert {attempt["stage"] for attempt in stored["attempts"]} == {GONE, f"{GONE}-2"}
    assert (stored["retry_count"], project.runs.count()) == (1, 2)
    assert not leaks(VALUE, everything_stored())


def test_a_log_stays_within_its_limit_and_keeps_its_cause(project):
    flood = "s3cr3t\n" * 4000
    run = store(project, report(attempts=[failed(stderr=f"{flood}KeyError: 'x'\n{flood}")]))
    scrub(ValueEraser("s3cr3t"))
    attempt = run.attempts.get()
    log = attempt.logs.get()
    assert (log.truncated, log.stored_bytes <= MAX_LOG_BYTES) == (True, True)
    assert log.text.split("\n")[attempt.error.line - 1] == "KeyError: 'x'"


def test_todays_rules_reach_what_older_ones_missed(api, project, under_older_rules):
    token = github_token()
    under_older_rules(leaky_report(token), report("by-name", labels={"password": VALUE}))
    before = api.summary()
    assert len(scrub(Eraser()).runs) == 2
    assert not leaks(token, everything_stored())
    assert not leaks(VALUE, everything_stored())
    assert (api.summary(), wrong_days(project)) == (before, [])


def test_todays_rules_leave_todays_data_alone(api, project):
    store(project, leaky_report(github_token(), "auth:" + password() * 2), report("clean"))
    assert scrub(Eraser()).counts() == {}


def test_what_must_keep_working_is_named_and_not_changed(project):
    project.rules_toml = f"# {VALUE}"
    project.save()
    assert scrub(ValueEraser(VALUE)).left == [f"access.Project {project.pk}, rules_toml"]
    project.refresh_from_db()
    assert VALUE in project.rules_toml


def test_traces_and_alerts_are_scrubbed_and_their_channels_keep_working(project):
    hook = slack_webhook_url()
    channel = project.channels.create(destination=hook, signing_secret=github_token())
    delivery = channel.deliveries.create(title=f"Failed: {VALUE}", message={"cause": VALUE})
    trace = project.traces.create(trace_id="1", state="ended", last_span_at=delivery.created_at)
    trace.spans.create(span_id="1", facts={"name": f"{VALUE} {github_token(1)}"})

    assert scrub(Eraser()).counts() == {"traces.StoredSpan": 1}
    assert scrub(ValueEraser(VALUE)).counts() == {"traces.StoredSpan": 1, "alerts.Delivery": 1}

    assert not leaks(VALUE, everything_stored())
    assert project.channels.filter(destination=hook, signing_secret=github_token()).exists()


def test_a_time_is_not_spoilt(api, project):
    store(project, report(started_at=STARTED, task="2025-03-04"))
    scrub(ValueEraser("2025-03-04"))
    assert (api.run()["task"], api.run()["started_at"][:10]) == (GONE, "2025-03-04")


@pytest.mark.parametrize("value", ["", "short", "rate_limit", "Succeeded", "x" * 70_000], ids=len)
def test_a_value_that_would_do_harm_is_refused(value):
    with pytest.raises(ValueError, match="The value"):
        ValueEraser(value)


def test_runs_keep_their_cost_when_the_name_of_a_priced_model_is_scrubbed(project):
    model = f"gateway/{VALUE}"
    set_price(project, model, actor="ann", input_usd=Decimal(2), output_usd=Decimal(10))
    store(project, report(attempts=[succeeded(model=model, input_tokens=10**6)]))

    scrub(ValueEraser(VALUE))

    assert project.runs.get().cost_usd == 2
    assert not leaks(VALUE, everything_stored())
    assert wrong_days(project) == []
