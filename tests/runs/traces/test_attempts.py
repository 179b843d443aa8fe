import random

import pytest

from metrics.rollups.rebuild import wrong_days
from runs.models import Attempt
from runs.services.corrections import correct_class
from runs.traces.models import StoredSpan
from tests.support import secrets
from tests.support.reports import Api, make_project, report, succeeded
from tests.support.spans import TRACE, agent, chat, export, span, tool, traced

THROTTLED = "Error code: 429 - Too Many Requests"


def steps(run):
    [attempt] = run["attempts"]
    return [(step.get("name"), step["status"]) for step in attempt["steps"] or ()]


def test_a_trace_counts_as_the_same_calls_sent_as_steps(api):
    calls = [chat(2, 1, 1, 2, error=THROTTLED), chat(3, 1, 4, 5, tokens=100)]
    calls += [tool(4, 1, 6, 7, error="AssertionError"), tool(5, 1, 8, 9)]
    run = traced(api, agent(1), *calls)
    model, search = {"type": "model", "name": "gpt-4.1"}, {"type": "tool", "name": "search"}
    sent = [
        model | {"status": "failed", "wait_s": 2, "error": {"message": THROTTLED}},
        model | {"status": "succeeded", "input_tokens": 100},
        search | {"status": "failed"},
        search | {"status": "succeeded"},
    ]
    other = Api(make_project("steps"))
    twin = other.send(report(attempts=[succeeded(steps=sent)]))

    assert steps(run) == steps(twin)
    assert (run["outcome"], run["recovered"], run["retry_count"]) == ("succeeded", False, 0)
    no_cost = {"cost_usd": None, "cost_partial": None}
    assert api.summary() | no_cost == other.summary() | no_cost
    assert api.summary()["internal_retries"]["by_class"] == {"rate_limit": 1}
    assert api.run_ids(tool_failed="search") == [TRACE]


def test_a_late_span_takes_back_a_failure_and_keeps_a_correction(api):
    traced(api, agent(1), chat(2, 1, 1, 2, error=THROTTLED))
    correct_class(api.project.runs.get(), "quota")
    assert traced(api, tool(3, 1, 0.1, 0.2))["failure_class"] == "quota"

    [attempt] = traced(api, chat(4, 1, 4, 5))["attempts"]

    assert (attempt["status"], attempt["error"], attempt["log_refs"]) == ("succeeded", None, [])
    assert wrong_days(api.project) == []


def test_a_trace_that_was_open_during_an_upgrade_counts_each_call_once(api):
    traced(api, chat(2, 1, 1, 2, tokens=10))
    stated = {"status": "succeeded", "input_tokens": 10, "details": {"span_id": "02"}}
    Attempt.objects.update(stage="chat", stated=stated, packed_steps=None)
    StoredSpan.objects.update(facts=StoredSpan.objects.get().facts | {"estimated_usd": 0.1})

    run = traced(api, agent(1))

    assert (steps(run), run["input_tokens"]) == ([("gpt-4.1", "succeeded")], 10)


def test_a_parents_cost_covers_its_calls_and_the_others_are_estimated(api):
    covered = [chat(3, 2, 1, 2, tokens=1000), chat(4, 2, 3, 4, tokens=1000)]
    inner = agent(2, 1, 0, 5, llm__cost__total=0.5)
    run = traced(api, agent(1), inner, *covered, chat(5, 1, 6, 7, tokens=1000))
    assert (run["cost_usd"], run["cost_estimated"]) == (0.502, True)


def test_usage_that_parents_repeat_is_counted_once_and_priced(api):
    wrapper = {"openinference__span__kind": "LLM", "llm__token_count__prompt": 1000}
    twice_traced = [span(2, 1, 1, 4, **wrapper), chat(3, 2, 2, 3, tokens=1000)]
    run = traced(api, agent(1, tokens=3000), *twice_traced, chat(4, 1, 5, 6, tokens=2000))
    assert steps(run) == [("gpt-4.1", "succeeded")] * 2
    assert (run["input_tokens"], run["cost_usd"], run["cost_estimated"]) == (3000, 0.006, True)


def test_usage_and_cost_that_only_a_parent_states_are_not_lost(api):
    root = agent(1, tokens=3000, llm__cost__total=0.5)
    run = traced(api, root, chat(2, 1, 1, 2), chat(3, 1, 3, 4))
    assert (run["input_tokens"], run["cost_usd"], run["cost_estimated"]) == (3000, 0.5, False)


def test_retry_is_seen_through_a_second_librarys_spans(api):
    first = [chat(2, 1, 1, 4, error=THROTTLED), chat(3, 2, 2, 3, error=THROTTLED)]
    run = traced(api, agent(1), *first, chat(4, 1, 5, 8), chat(5, 4, 6, 7))
    assert steps(run) == [("gpt-4.1", "failed"), ("gpt-4.1", "succeeded")]


def test_resends_on_a_calls_http_spans_are_its_internal_retries(api):
    resends = [span(4 + n, 2, 2 + n, 3 + n, http__request__resend_count=n) for n in range(3)]
    run = traced(api, agent(1), chat(2, 1, 1, 9), *resends, chat(3, 1, 10, 11))
    assert [status for _, status in steps(run)] == ["failed", "failed", "succeeded", "succeeded"]
    assert (run["internal_retries"], run["retry_count"]) == (2, 0)


def test_agent_whose_calls_are_not_traced_stands_for_them(api):
    run = traced(api, agent(1, tokens=70))
    assert (steps(run), run["input_tokens"]) == ([(None, "succeeded")], 70)


def test_root_that_fails_after_a_recovery_takes_the_blame(api):
    calls = [chat(2, 1, 1, 2, error=THROTTLED), chat(3, 1, 4, 5)]
    run = traced(api, agent(1, error="KeyError: 'plan'"), *calls)
    assert (run["failure_class"], run["cause"]) == ("unexpected", "KeyError: 'plan'")


@pytest.mark.parametrize(
    ("code", "failure_class"), [(0, "rate_limit"), (1, None), (2, "rate_limit")]
)
def test_last_call_that_failed_ends_the_run_unless_the_root_says_ok(api, code, failure_class):
    run = traced(api, agent(1) | {"status": {"code": code}}, chat(2, 1, 1, 2, error__type="429"))
    assert (run["failure_class"], len(run["attempts"])) == (failure_class, 1)


@pytest.mark.parametrize(
    ("error_type", "error_class"),
    [
        ("connection_error", "connection"),
        ("client_timeout_error", "timeout"),
        ("529", "server_error"),
    ],
)
def test_failure_that_gives_only_a_type_is_diagnosed(api, error_type, error_class):
    assert traced(api, chat(1, None, 1, 2, error__type=error_type))["failure_class"] == error_class


def test_spans_that_are_their_own_ancestors_count_once(api):
    run = traced(api, chat(1, 1, 1, 2, tokens=1), span(2, 3), tool(3, 2, 3, 4))
    assert (len(steps(run)), run["input_tokens"]) == (2, 1)


def test_no_content_and_no_secret_is_stored(api):
    key = secrets.anthropic_key()
    content = {"gen_ai__input__messages": "a private prompt", "output__value": "a private answer"}
    failed = chat(2, 1, 1, 2, error=f"bad key {key}", **content)
    failed["events"] = [{"name": "gen_ai.choice", "attributes": failed["attributes"]}]
    run = traced(api, agent(1), failed, tool(3, 1, 0, 1, key))
    kept = str([run, api.log(run["attempts"][0]), *StoredSpan.objects.values_list("facts")])
    assert "private" not in kept
    assert not secrets.leaks(key, kept)


def test_a_long_trace_counts_all_its_calls(api):
    calls = [chat(n, 1, n, n + 0.5, model=None, tokens=1) for n in range(2, 1004)]
    export(api, *calls)
    run = traced(api, agent(1, end=2000), chat(5000, 1, 1002.6, 1002.7, error=THROTTLED))
    assert (len(steps(run)), run["input_tokens"], run["internal_retries"]) == (1003, 1002, 1)


def random_trace(rng):
    spans = [agent(1, tokens=rng.choice([None, 999]), error=rng.choice([None, "broke"]))]
    for number in range(2, rng.randrange(4, 12)):
        where = (number, rng.choice([1, 1, rng.randrange(1, number)]), number * 2, number * 2 + 1)
        error = rng.choice([None, THROTTLED, "Request timed out"])
        tokens = None if error else rng.randrange(1000)
        choices = [chat(*where, error=error, tokens=tokens)] * 3
        spans.append(rng.choice([*choices, tool(*where, error=error), span(*where), agent(*where)]))
    return spans


def comparable(api):
    run = api.run(TRACE)
    for attempt in run["attempts"]:
        attempt["log_refs"] = [api.get(ref["url"]).content for ref in attempt["log_refs"]]
    return run | {"url": None, "revision": None}, api.summary()


@pytest.mark.parametrize("seed", range(20))
def test_order_repeats_and_splits_of_spans_change_nothing(api, seed):
    rng = random.Random(seed)
    spans = random_trace(rng)
    export(api, *spans)
    piecemeal = Api(make_project("piecemeal"))
    spans += rng.choices(spans, k=3)
    rng.shuffle(spans)
    while spans:
        size = rng.randrange(1, 4)
        assert export(piecemeal, *spans[:size]) is None
        del spans[:size]
    assert comparable(piecemeal) == comparable(api)


@pytest.mark.parametrize(
    ("name", "sent_tokens"),
    [
        ("gen_ai__usage__cache_read_tokens", 100_000),
        ("ai__usage__cachedInputTokens", 100_000),
        ("gen_ai__usage__cache_read__input_tokens", 20_000),
    ],
)
def test_cached_tokens_have_their_price_under_any_name(api, name, sent_tokens):
    call = chat(1, None, 1, 2, model="claude-sonnet-4-5", tokens=sent_tokens, **{name: 80_000})
    assert traced(api, call)["cost_usd"] == pytest.approx(0.084)


def test_an_interrupt_in_a_tool_is_no_failure(api):
    pause = tool(3, 1, 3, 4, error="approve?", error__type="langgraph.errors.GraphInterrupt")
    run = traced(api, agent(1), chat(2, 1, 1, 2), pause)
    assert (run["outcome"], steps(run)[-1]) == ("succeeded", ("search", "succeeded"))
