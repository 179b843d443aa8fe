import base64
import json
from urllib.parse import quote, quote_plus

import pytest

from nexuscore import redact_sensitive_text
from nexuscore.redaction import environment_secrets, holds_credential, holds_known_secret
from tests.support import redaction_samples, secrets
from tests.support.secrets import leaks

VALUE = secrets.password()
BY_FORM = {
    "anthropic_key": secrets.anthropic_key(),
    "openai_key": secrets.openai_key(),
    "github_token": secrets.github_token(),
    "aws_key": secrets.aws_key_id(),
    "nexus_token": secrets.nexus_token(),
    "jwt": secrets.jwt(),
    "possible_key": "acme_live_" + secrets.random_text(32),
}
each_form = pytest.mark.parametrize("kind", BY_FORM)


@each_form
@pytest.mark.parametrize(
    "setting", ["refused @, twice", "値は@です。", "\x1b[31m@\x1b[0m", "('@', 1)"]
)
def test_a_key_gives_way_to_a_marker_of_its_kind(kind, setting):
    redacted = redact_sensitive_text(setting.replace("@", BY_FORM[kind]))
    assert redacted == setting.replace("@", f"[REDACTED:{kind}]")


@each_form
def test_colour_inside_a_key_hides_nothing_and_is_still_turned_off(kind):
    key = BY_FORM[kind]
    redacted = redact_sensitive_text(f"\x1b[31m{key[:6]}\x1b[0m{key[6:]} ok")
    assert redacted == f"\x1b[31m[REDACTED:{kind}]\x1b[0m ok"


@pytest.mark.parametrize("column", [5, 20, 60])
def test_a_key_wrapped_over_two_lines_goes(column):
    key = secrets.anthropic_key()
    redacted = redact_sensitive_text(f"bad key {key[:column]}\n{key[column:]}\nexit 1\n")
    assert not leaks(key[13:], redacted)
    assert redacted.endswith("\nexit 1\n")


@pytest.mark.parametrize(
    ("kind", "setting"),
    [
        ("token", "Authorization: Bearer «»"),
        ("token", "Authorization: Unheard-Of «»"),
        ("credential", "Authorization: Basic «»"),
        ("cookie", "Cookie: theme=dark; sid=«»; x=1"),
        ("password", "postgres://app:«»@db:5432/runs"),
        ("password", "Server=db;Password=«»;Encrypt=true"),
        ("password", "DB_PASSWORD=«»"),
        ("password", '{"password": "«»", "port": 5432}'),
        ("password", r'"{\"password\": \"«»\"}"'),
        ("password", "db:\n  password: «»\n  port: 5432"),
        ("password", "curl --user bob:«» https://example.test"),
        ("password", "パスワード：«»です"),
        ("token", "deploy --token «» --verbose"),
        ("api_key", "GET /v1?api_key=«»&page=2"),
        ("webhook_url", "https://hooks.slack.com/services/«» failed"),
    ],
)
def test_a_name_or_a_place_gives_a_value_away(kind, setting):
    redacted = redact_sensitive_text(setting.replace("«»", VALUE))
    assert redacted == setting.replace("«»", f"[REDACTED:{kind}]")


@pytest.mark.parametrize("line_start", ["", "2026-01-12T09:00:00Z web | "])
def test_a_private_key_keeps_only_its_first_and_last_lines(line_start):
    lines = secrets.private_key().split("\n")
    redacted = redact_sensitive_text("".join(f"{line_start}{line}\n" for line in lines))
    expected = [lines[0], *["[REDACTED:private_key]"] * (len(lines) - 2), lines[-1]]
    assert redacted == "".join(f"{line_start}{line}\n" for line in expected)


@pytest.mark.parametrize(
    "text",
    [
        f"commit {secrets.random_text(40, secrets.HEX)}",
        "run 123e4567-e89b-42d3-a456-426614174000 ended",
        "max_tokens=4096 token_count=18234",
        'File "/app/auth/token_store.py", line 42, in load_secret',
        'FATAL: password authentication failed for user "app"',
        "token = get_token()",
        "Authorization: Bearer $API_TOKEN",
        "トークンの有効期限が切れました。",
    ],
)
def test_what_only_looks_like_a_secret_stays(text):
    assert redact_sensitive_text(text) == text


@pytest.mark.parametrize(
    ("table", "least"), [("KEYS", 0.95), ("SETTINGS", 0.95), ("LOOK_ALIKES", 0.98)]
)
def test_the_samples_score_as_documented(table, least):
    cases = list(redaction_samples.samples(getattr(redaction_samples, table), seed=0))
    handled = sum(case.is_handled(redact_sensitive_text(case.text)) for case in cases)
    assert handled >= least * len(cases)


ENCODINGS = {
    "plain": str,
    "url": quote,
    "form": quote_plus,
    "json": json.dumps,
    "json twice": lambda value: json.dumps(json.dumps(value)),
    "base64": lambda value: base64.b64encode(value.encode()).decode(),
    "base64 after a name": lambda value: base64.b64encode(f"bob:{value}!".encode()).decode(),
    "url-safe base64": lambda value: base64.urlsafe_b64encode(f"xy{value}".encode()).decode(),
}


@pytest.mark.parametrize("encode", ENCODINGS.values(), ids=ENCODINGS)
def test_a_known_value_goes_in_each_encoding(encode):
    value = 'open "sesame"/ごま?>~'
    text = f"saw {encode(value)} here"
    redacted = redact_sensitive_text(text, known_secrets=[value])
    assert holds_known_secret(text, (value,))
    assert not leaks(encode(value), redacted)
    assert redacted.startswith("saw ")
    assert redacted.endswith(" here")


@pytest.mark.parametrize("cut", ["\n", "…", "..."])
def test_the_beginning_of_a_known_value_goes_where_it_was_cut(cut):
    redacted = redact_sensitive_text(f"saw {VALUE[:12]}{cut}", known_secrets=[VALUE])
    assert redacted == f"saw [REDACTED:known_secret]{cut}"


def test_secret_looking_variables_are_known_and_others_are_not():
    other = secrets.password(1)
    environ = {
        "SERVICE_TOKEN": VALUE,
        "DATABASE_URL": f"postgres://app:{other}@db/runs",
        "POSTGRES_PASSWORD": "postgres",
        "PASSWORD_FILE": "/run/secrets/db",
        "MAX_TOKENS": "128000",
        "PWD": "/srv/app",
    }
    assert environment_secrets(environ) == (VALUE, other)


def test_only_a_certain_credential_disqualifies_a_name():
    assert holds_credential(f"run-{secrets.github_token()}")
    assert holds_credential(f"token={VALUE}")
    assert not holds_credential(secrets.random_text(40))
    assert not holds_credential(f"auth:{secrets.random_text(40, secrets.HEX)}")


def test_a_key_under_a_line_of_base64_is_not_taken_for_its_end():
    line = secrets.random_text(120)
    redacted = redact_sensitive_text(f"{line}\n{BY_FORM['possible_key']}")
    assert redacted.endswith("\n[REDACTED:possible_key]")
