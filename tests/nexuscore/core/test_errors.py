import asyncio
import json
import pickle

import pytest

from nexuscore.core import errors
from nexuscore.core.errors import classify_error, convert_http_error_to_nexus_error
from nexuscore.taxonomy import ERROR_CLASSES


def chained(outer, inner):
    outer.__cause__ = inner
    return outer


@pytest.mark.parametrize("error_class", ERROR_CLASSES)
def test_nexus_error_keeps_its_class_whatever_it_says(error_class):
    error = errors.EXCEPTION_OF_CLASS[error_class]("HTTP 429: insufficient_quota")
    assert classify_error(error) == error_class
    assert convert_http_error_to_nexus_error(error) is error


def test_server_error_is_caught_as_a_connection_error():
    assert issubclass(errors.ModelServerError, errors.ModelConnectionError)


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (TimeoutError(), "timeout"),
        (ConnectionResetError(), "connection"),
        (json.JSONDecodeError("Expecting value", "quota exceeded", 0), "invalid_output"),
        (KeyError("rate_limit_exceeded"), "unexpected"),
        (ValueError("order 7f429a1c is missing"), "unexpected"),
        (FileNotFoundError(2, "No such file or directory", "timed out.txt"), "unexpected"),
        (chained(asyncio.CancelledError(), TimeoutError()), "unexpected"),
        (type("OutOfCreditsError", (Exception,), {})(), "quota"),
    ],
)
def test_exception_without_a_status_is_told_by_its_type(error, expected):
    assert classify_error(error) == expected


@pytest.mark.parametrize(
    ("outer", "inner", "expected"),
    [
        (RuntimeError("the step failed"), TimeoutError(), "timeout"),
        (RuntimeError("Too many requests"), RuntimeError("insufficient_quota"), "quota"),
        (errors.ModelRateLimitError(), RuntimeError("insufficient_quota"), "rate_limit"),
        (AttributeError("object has no attribute 'x'"), TimeoutError(), "unexpected"),
    ],
)
def test_wrapper_yields_to_its_cause_unless_it_knows_better(outer, inner, expected):
    assert classify_error(chained(outer, inner)) == expected


def test_group_is_retryable_only_if_every_member_is():
    nested = ExceptionGroup("inner", [errors.ModelQuotaError()])
    assert classify_error(ExceptionGroup("all", [TimeoutError(), nested])) == "quota"
    assert classify_error(ExceptionGroup("all", [TimeoutError(), KeyError()])) == "unexpected"


def test_group_waits_as_long_as_its_slowest_member():
    members = [errors.ModelRateLimitError(retry_after_s=wait_s) for wait_s in (2, 9, 4)]
    assert convert_http_error_to_nexus_error(ExceptionGroup("all", members)).retry_after_s == 9


def test_classifying_survives_a_cycle_and_attributes_that_raise():
    class Broken(Exception):
        response = property(lambda self: 1 / 0)

        def __str__(self):
            raise RuntimeError

    first = Broken()
    assert classify_error(chained(first, chained(Broken(), first))) == "unexpected"


def test_converted_error_crosses_processes_with_its_wait():
    converted = convert_http_error_to_nexus_error(RuntimeError("HTTP 429. Try again in 3s."))
    copy = pickle.loads(pickle.dumps(converted))
    assert (type(copy), copy.retry_after_s) == (errors.ModelRateLimitError, 3)
