import pytest

from nexuscore.redaction import redact_json
from tests.support.secrets import github_token, leaks, password

VALUE = password()


@pytest.mark.parametrize(
    "data",
    [
        {"db": {"password": VALUE}},
        {"api_keys": [VALUE]},
        {"argv": ["deploy", "--token", VALUE]},
        {"headers": [["Authorization", f"Basic {VALUE}"]]},
        {"env": [{"name": "DB_PASSWORD", "value": VALUE}]},
        {"cookies": {"sid": VALUE}},
        {"note": f"token={VALUE}"},
    ],
    ids=lambda data: next(iter(data)),
)
def test_a_key_gives_its_value_away(data):
    redacted = redact_json(data)
    assert not leaks(VALUE, repr(redacted))
    assert redact_json(redacted) == redacted


def test_ordinary_data_is_unchanged():
    data = {"max_tokens": 4096, "token": None, "secret": False, "key": "enter", "n": [1.5, "a"]}
    assert redact_json(data) == data


def test_keys_that_become_one_marker_keep_their_values():
    assert list(redact_json({github_token(1): 1, github_token(2): 2}).values()) == [1, 2]


def test_a_known_number_goes():
    assert redact_json([90817263], known_secrets=["90817263"]) == ["[REDACTED:known_secret]"]
