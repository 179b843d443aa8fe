import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.diagnosis import TUNED, checks, read_cases, run
from nexuscore.diagnosis import diagnose
from nexuscore.diagnosis.rule import built_in_rules
from nexuscore.taxonomy import ERROR_CLASSES

CASES = read_cases(TUNED)
LINES = sorted({line for case in CASES for line in case["stderr"].split("\n")})
# The class or the quoted line falls short in these.
KNOWN_MISSES = {
    "hf-gated",
    "eval-threshold",
    "php-guzzle",
    "loguru-info-late-level",
    "none-content",
    "hf-router-credits",
    "copilot-cli-550-tool_denied-14",
    "kilocode-2838-permission-27",
    "reaction-cli-13-setup-43",
    "llms-17-invalid_request-83",
    "browser-use-1272-timeout-136",
    "swe-agent-1247-setup-147",
}


def test_tuned_cases_stay_right():
    assert {case["id"] for case in CASES if not all(checks(case).values())} <= KNOWN_MISSES


def test_no_hopeless_case_is_retried():
    hopeless = (case for case in CASES if not ERROR_CLASSES[case["expected"]].retryable)
    assert [case["id"] for case in hopeless if run(case).retryable] == []


@pytest.mark.parametrize(
    "saved",
    ["{}\r", "\x1b[31m{}\x1b[0m", "2026-03-02T10:00:01.1234567Z {}", "agent-1  | {}"],
    ids=["CRLF", "colour", "CI timestamps", "Compose"],
)
def test_decoration_of_each_line_changes_no_class(saved):
    def decorated(case):
        streams = {name: case[name].rstrip().split("\n") for name in ("stdout", "stderr")}
        return case | {name: "\n".join(map(saved.format, text)) for name, text in streams.items()}

    changed = (case for case in CASES if run(decorated(case)).error_class != run(case).error_class)
    assert [case["id"] for case in changed] == []


def test_diagnosis_says_where_the_cause_is():
    error = "Error: HTTP 429. Try again in 3s."
    found = diagnose(stdout=f"one\ntwo\n{error}\n", stderr="warning: slow disk\n", exit_code=1)
    assert (found.cause, found.stream, found.line) == (error, "stdout", 3)
    assert (found.rule, found.retry_after_s) == ("http.429", 3)


def test_long_cause_keeps_the_words_that_decided():
    cause = diagnose(stderr=f"Error: {'filler ' * 200}insufficient_quota {'more ' * 200}").cause
    assert "insufficient_quota" in cause
    assert len(cause) <= 500


def test_error_is_found_above_a_flood_of_warnings():
    flood = "".join(f"WARN probe {number} failed: timeout\n" for number in range(5000))
    assert diagnose(stderr=f"Error: insufficient_quota\n{flood}").error_class == "quota"


@pytest.mark.parametrize(
    ("exit_code", "kind", "expected"),
    [
        (124, "llm", "timeout"),
        (124, "sandbox", "sandbox"),
        (137, "agent", "unexpected"),
        (41, "agent", "unexpected"),
        (127, "agent", "setup"),
        (1, "patch", "patch_apply"),
    ],
)
def test_silent_process_is_told_by_its_exit_code_and_kind(exit_code, kind, expected):
    assert diagnose(exit_code=exit_code, kind=kind).error_class == expected


def test_every_rule_that_is_overturned_exists_and_asks_for_a_retry():
    transient = [rule.name for rule in built_in_rules().values() if rule.retryable]
    for rule in built_in_rules().values():
        assert not (rule.overturns and rule.retryable)
        assert all(any(name.startswith(start) for name in transient) for start in rule.overturns)


def test_built_in_rules_have_distinct_names_and_known_classes():
    rules = built_in_rules().values()
    assert len({rule.name for rule in rules}) == len(rules)
    assert {rule.error_class for rule in rules} == set(ERROR_CLASSES)


any_log = st.lists(st.sampled_from(LINES) | st.text(max_size=20), max_size=12).map("\n".join)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(any_log, any_log, st.none() | st.integers(-64, 300))
def test_any_output_gets_one_short_line_at_a_real_place(stdout, stderr, exit_code):
    found = diagnose(stdout=stdout, stderr=stderr, exit_code=exit_code)
    assert 0 < len(found.cause) <= 500
    assert "\n" not in found.cause
    if found.stream:
        assert 1 <= found.line <= {"stdout": stdout, "stderr": stderr}[found.stream].count("\n") + 1


def test_the_later_lines_of_a_message_can_change_its_class():
    message = (
        "[API Error: You exceeded your current quota, please check your plan.\n"
        "* Quota exceeded for metric: free_tier_requests, limit: 10\n"
        "Please retry in 2s.]"
    )
    found = diagnose(message=message)
    assert (found.error_class, found.retry_after_s) == ("rate_limit", 2)
