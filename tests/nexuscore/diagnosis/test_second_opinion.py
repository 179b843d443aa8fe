import subprocess
import sys

import pytest

from benchmarks.diagnosis import AGENTS, TUNED, UNSEEN, checks, read_cases
from benchmarks.second_opinion import Example, train
from nexuscore import diagnose
from nexuscore.diagnosis import parse_rules
from nexuscore.diagnosis.exceptions import diagnose_exception
from nexuscore.diagnosis.second_opinion import MIN_PROBABILITY, Model, _predict, words_of
from nexuscore.taxonomy import ERROR_CLASSES

NO_PROVIDER = "Error: no provider is set up yet"
OUTAGE = "The upstream provider is unavailable"


@pytest.mark.parametrize(
    ("line", "error_class"),
    [
        (NO_PROVIDER, "setup"),
        ("You have to be logged in to run the agent", "auth"),
        ("Error: the agent used up all 30 of its turns", "agent_limit"),
        (f"Error: {OUTAGE}", "server_error"),
    ],
)
def test_cause_that_no_rule_knows_gets_a_likely_class(line, error_class):
    assert diagnose(stderr=line, exit_code=1, rules_only=True).rule == "unrecognised"
    found = diagnose(stderr=line, exit_code=1)
    assert (found.error_class, found.is_likely, found.cause) == (error_class, True, line)


def test_exception_gets_the_same_opinion():
    found = diagnose_exception(RuntimeError(OUTAGE))
    assert (found.error_class, found.is_likely) == ("server_error", True)


def test_group_is_not_retried_for_one_likely_member():
    group = ExceptionGroup("two", [RuntimeError(OUTAGE), RuntimeError("row 3 is odd")])
    assert not diagnose_exception(group).retryable


@pytest.mark.parametrize(
    "crash",
    [
        "KeyError: 'upstream provider unavailable'",
        "AttributeError: 'Provider' object has no attribute 'login'",
        "panic: upstream request failed: the provider is unavailable",
        "thread 'main' panicked at src/provider.rs:3:1:\nno provider is set up yet",
        "RuntimeError: dictionary keys changed during iteration",
        "ValueError: not enough values to unpack (expected 2, got 1)",
        "java.lang.IllegalStateException: Recursive update",
    ],
)
def test_real_crash_stays_unexpected(crash):
    assert diagnose(stderr=crash, exit_code=1).error_class == "unexpected"


def test_opinion_that_is_not_confident_causes_no_retry():
    line = "Error: the upstream hiccuped"
    error_class, probability = _predict(words_of(line))
    assert ERROR_CLASSES[error_class].retryable
    assert probability >= MIN_PROBABILITY
    assert diagnose(stderr=line, exit_code=1).error_class == "unexpected"


@pytest.mark.parametrize(
    "output",
    [
        {"stdout": OUTAGE, "exit_code": 1},
        {"stderr": f"I saw this in the log. {OUTAGE}", "exit_code": 1},
        {"stderr": f"Error: {OUTAGE} until you renew", "exit_code": 1},
        {"stderr": f"Error: {OUTAGE}", "exit_code": 137},
    ],
    ids=["unmarked on stdout", "prose", "hopeless", "killed"],
)
def test_opinion_causes_no_retry_where_the_words_may_mislead(output):
    assert not diagnose(**output).retryable


def test_rules_and_the_kind_of_work_come_first():
    own = parse_rules('[[rule]]\nname = "ours"\nclass = "quota"\npattern = "no provider"')
    assert diagnose(stderr=NO_PROVIDER, exit_code=1, rules=own).rule == "ours"
    assert diagnose(stderr=NO_PROVIDER, exit_code=1, kind="sandbox").rule == "kind.sandbox"


def test_weights_are_read_only_when_needed_and_without_numpy():
    program = f"""
import sys
from nexuscore import diagnose
opened = []
sys.addaudithook(lambda event, args: event == "open" and opened.append(str(args[0])))
for line in ("Error: HTTP 429", {NO_PROVIDER!r}):
    diagnose(stderr=line)
    print(sum(name.endswith(".weights") for name in opened), "numpy" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.splitlines() == ["0 False", "1 False"]


def test_unseen_agents_are_in_no_case_that_is_learned_from():
    learned = (TUNED.read_text("utf-8") + AGENTS.read_text("utf-8")).lower()
    assert [case["id"] for case in read_cases(UNSEEN) if case["agent"] in learned.split('"')] == []
    projects = {case["source"].rsplit("/", 2)[0].lower() + "/" for case in read_cases(UNSEEN)}
    assert [project for project in projects if project in learned] == []


def test_shipped_weights_have_learned_the_agents_cases():
    results = [checks(case) for case in read_cases(AGENTS)]
    assert sum(met["class"] for met in results) >= 0.93 * len(results)
    assert sum(met["retry"] for met in results) >= 0.97 * len(results)


def test_trained_model_survives_being_saved():
    examples = [Example("disk is full", "resources", ""), Example("please log in", "auth", "")]
    model = Model.from_bytes(train(examples).to_bytes())
    assert model.predict("the disk filled up")[0] == "resources"
    assert model.predict("log in first")[0] == "auth"
