from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from runs.services.corrections import delete_runs
from runs.traces import service
from runs.traces.models import StoredSpan, Trace
from runs.traces.service import expire_traces
from tests.support.spans import START_S, TRACE, agent, chat, export, span, tool, traced

REMOTE_PARENT = {"flags": 0x300}


def wait(**time):
    expire_traces(now=timezone.now() + timedelta(**time))


def test_trace_without_its_root_is_in_no_rate_until_the_root_comes(api):
    assert traced(api, chat(2, 1, 1, 2, error="Error code: 429"))["outcome"] == "running"
    wait(minutes=59)
    assert api.run(TRACE)["outcome"] == "running"
    wait(minutes=61)
    assert (api.run(TRACE)["outcome"], api.summary()["recent"]["counted"]) == ("cancelled", 0)
    assert traced(api, chat(3, 1, 4, 5))["outcome"] == "running"
    run = traced(api, agent(1))
    assert (run["outcome"], run["internal_retries"]) == ("succeeded", 1)


def test_agent_that_continues_a_callers_trace_needs_no_other_root(api):
    assert traced(api, agent(2, 1) | REMOTE_PARENT, chat(3, 2, 1, 2))["outcome"] == "succeeded"


def test_failure_in_a_tool_server_does_not_end_the_callers_run(api):
    assert traced(api, tool(2, 1, 1, 2, error="no") | REMOTE_PARENT)["outcome"] == "running"


def test_ordinary_trace_is_no_run_and_is_forgotten(api):
    assert export(api, span(1, error="HTTP 500"), span(2, 1)) is None
    assert api.run_ids() == []
    wait(minutes=61)
    assert not Trace.objects.exists()


def test_spans_go_with_their_run(api):
    traced(api, agent(1), chat(2, 1, 1, 2))
    delete_runs(api.project, api.project.runs.all())
    assert not StoredSpan.objects.exists()


@pytest.mark.parametrize(("log_days", "days"), [(None, 7), (30, 7), (2, 2)])
def test_closed_trace_keeps_its_run_and_takes_no_more_spans(api, log_days, days):
    api.project.log_retention_days = log_days
    api.project.save()
    run = traced(api, agent(1), chat(2, 1, 1, 2))
    wait(days=days, hours=-1)
    assert StoredSpan.objects.count() == 2
    wait(days=days, hours=1)
    assert not StoredSpan.objects.exists()
    assert "closed" in export(api, chat(3, 1, 3, 4))["errorMessage"]
    assert api.run(TRACE) == run


def test_trace_of_a_sealed_day_is_rejected_and_stops_no_other(api):
    api.project.sealed_before = datetime.fromtimestamp(START_S + 50, UTC)
    api.project.save()
    later = chat(1, None, 60, 70) | {"traceId": "ab" * 16}
    assert export(api, agent(1), chat(2, 1, 60, 70), later)["rejectedSpans"] == "2"
    assert (api.run_ids(), StoredSpan.objects.count()) == (["ab" * 16], 1)


def test_full_trace_still_takes_its_root(api, monkeypatch):
    monkeypatch.setattr(service, "MAX_TRACE_SPANS", 2)
    assert export(api, *(chat(n, 1, n, n + 1) for n in (2, 3, 4)))["rejectedSpans"] == "1"
    assert traced(api, agent(1))["outcome"] == "succeeded"
