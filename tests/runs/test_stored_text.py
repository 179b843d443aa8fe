import pytest
from django.core import serializers

from nexuscore.evidence.truncate import CUT_MARKER, MAX_LOG_BYTES
from runs.models import Attempt, ClassifiedError, FailureGroup, LogArtifact, Run, RunChange
from tests.support.reports import failed, report

QUOTA = "openai.RateLimitError: Error code: 429 - {'error': {'code': 'insufficient_quota'}}"


def with_text_everywhere(text):
    error = {"class": text, "type": text, "message": text, "rule": text, text: text}
    attempt = failed(stdout=text, stderr=text, error=error, model=text, command=text)
    fields = ("task", "model", "agent", "agent_version", "host", "repo", "branch", "ci_url", text)
    return report(
        status="failed",
        labels={text: text},
        details={text: [{"note": text}], "error_summary": text},
        attempts=[attempt | {text: text}],
        failure_class=text,
        **dict.fromkeys(fields, text),
    )


def everything_stored():
    models = (Run, Attempt, ClassifiedError, FailureGroup, RunChange)
    rows = [row for model in models for row in model.objects.all()]
    return serializers.serialize("json", rows) + str(
        [log.text for log in LogArtifact.objects.all()]
    )


def test_secret_is_removed_from_every_field(api):
    api.send(with_text_everywhere(f"calling with {api.token} now"))

    assert "calling with [REDACTED:" in everything_stored()
    assert api.token[4:16] not in everything_stored()


def test_value_under_a_secret_name_is_removed(api):
    value = api.token[8:28]

    api.send(report(details={"db": {"password": value}}, labels={"api_key": value}, secret=value))

    assert value not in everything_stored()


@pytest.mark.parametrize("odd", ["\x00", "\ud83d"], ids=ascii)
def test_unstorable_character_never_costs_a_run(api, odd):
    run = api.send(with_text_everywhere(f"a{odd}b"))

    assert run["task"] == api.log(run["attempts"][0]) == "a\ufffdb"
    assert run["details"]["a\ufffdb"] == [{"note": "a\ufffdb"}]


def test_long_text_never_costs_a_run(api):
    text = "".join(chr(0x4E00 + n % 20_000) for n in range(100_000))

    run = api.send(with_text_everywhere(text))

    assert len(run["task"].encode()) <= MAX_LOG_BYTES
    assert CUT_MARKER.search(run["attempts"][0]["error"]["message"])
    assert CUT_MARKER.search(run["details"]["error_summary"])
    assert api.run_ids(task=run["task"]) == ["run-1"]


def test_numbers_that_json_lacks_never_cost_a_run(api):
    assert api.send(report(details={"loss": float("nan")}))["details"]["loss"] == "nan"


def test_each_stream_has_its_own_budget(api):
    flood = "".join(f"line {n}\n" for n in range(400_000))

    [attempt] = api.send(report(attempts=[failed(stdout=flood, stderr=QUOTA)]))["attempts"]

    stdout, stderr = attempt["log_refs"]
    kept = api.log(attempt, "stdout")
    assert (stdout["truncated"], stdout["original_bytes"]) == (True, len(flood))
    assert stdout["bytes"] == len(kept.encode()) <= MAX_LOG_BYTES
    assert kept.startswith("line 0\n")
    assert kept.endswith("line 399999\n")
    assert (stderr["truncated"], api.log(attempt)) == (False, QUOTA)


@pytest.mark.parametrize("error", [None, {"class": "quota", "message": QUOTA}])
def test_cause_in_the_middle_of_a_long_log_is_kept_and_located(api, error):
    noise = "copying a file\n" * 10_000
    sent = failed(stderr=f"{noise}{QUOTA}\n{noise}", error=error)

    [attempt] = api.send(report(attempts=[sent]))["attempts"]

    assert (attempt["error"]["class"], attempt["error"]["stream"]) == ("quota", "stderr")
    assert api.log(attempt).split("\n")[attempt["error"]["line"] - 1] == QUOTA


def test_secret_on_the_edge_of_a_cut_leaves_no_half(api):
    api.send(report(attempts=[failed(stderr=f"{api.token} " * 10_000)]))

    assert "nxs_" not in everything_stored()
    assert api.token[-8:] not in everything_stored()
