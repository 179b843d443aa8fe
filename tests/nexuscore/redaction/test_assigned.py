"""A value that is assigned to a strong name is masked, whatever it looks like."""

import json
import random
import string

import pytest

from nexuscore import redact_sensitive_text
from nexuscore.redaction import StreamRedactor, environment_secrets, redact_json
from tests.support import secrets

FORMS = [
    "password={}".format,
    "DB_PASSWORD={}\n".format,
    "INFO connecting user=app password={} host=db".format,
    "db:\n  client_secret: {}\n  port: 5432".format,
    "deploy --api-key={} --verbose".format,
    "export GITHUB_TOKEN={}".format,
    lambda value: json.dumps({"password": value, "port": 5432}),
    lambda value: json.dumps({"out": f"passphrase={value}\nnext", "n": 1}),
    lambda value: json.dumps(json.dumps({"api_key": value})),
    lambda value: repr({"password": value}),
]


def test_no_random_password_survives():
    rng, survivors = random.Random(0), []
    alphabet = string.ascii_letters + string.digits + string.punctuation
    for number in range(20_000):
        value = "".join(rng.choices(alphabet, k=rng.randint(8, 24)))
        redacted = redact_sensitive_text(FORMS[number % len(FORMS)](value))
        if "[REDACTED" not in redacted or value in redacted:
            survivors.append(redacted)
    assert survivors == []


@pytest.mark.parametrize(
    "value",
    [
        "postgrespassword",
        "MySecretPass",
        "Hidden-Lake-42",
        "~tilde99",
        "/a/path",
        "a1",
        "=x=y",
        "default",
    ],
)
def test_a_value_that_looks_like_words_or_a_path_goes_whole(value):
    for form in FORMS:
        assert redact_sensitive_text(form(value)) in [
            form(f"[REDACTED:{kind}]") for kind in ("password", "secret", "token", "api_key")
        ]
    assert redact_json({"password": value}) == {"password": "[REDACTED:password]"}


def test_a_variable_that_looks_like_words_is_known():
    assert environment_secrets({"DB_PASSWORD": "Hidden-Lake-42"}) == ("Hidden-Lake-42",)


@pytest.mark.parametrize(
    "text",
    [
        "password=",
        '{"password": null, "secret": ""}',
        "DB_PASSWORD=${DB_PASSWORD}",
        "github_token: ${{ secrets.GITHUB_TOKEN }}",
        "password: ********",
        "password = getpass()",
        'api_key = os.environ["OPENAI_API_KEY"]',
        "def connect(password: str, api_key: Optional[str] = None):",
        "client = Client(api_key=api_key, password=self.password)",
        "Error: wrong password: try again",
    ],
)
def test_the_exceptions_stay(text):
    assert redact_sensitive_text(text) == text


def claude_delta(text, index=0):
    delta = {"type": "text_delta", "text": text}
    return {
        "type": "stream_event",
        "event": {"type": "content_block_delta", "index": index, "delta": delta},
    }


def gemini_delta(text):
    return {"type": "message", "role": "assistant", "content": text, "delta": True}


def openai_delta(text):
    return {"type": "response.output_text.delta", "item_id": "m", "delta": text}


@pytest.mark.parametrize("event", [claude_delta, gemini_delta, openai_delta])
@pytest.mark.parametrize("size", [1, 3, 7])
@pytest.mark.parametrize(
    "secret", [secrets.password(), secrets.github_token()], ids=["known", "by form"]
)
def test_a_secret_cannot_be_rebuilt_from_partial_messages(event, size, secret):
    said = f"It is {secret}, I think."
    pieces = [said[at : at + size] for at in range(0, len(said), size)]
    lines = [
        json.dumps(each) + "\n"
        for piece in pieces
        for each in (event(piece), {"type": "ping"}, claude_delta("-", 1))
    ]
    known = [secrets.password()]
    redactor = StreamRedactor(known)
    streamed = "".join(map(redactor.feed, lines)) + redactor.finish()
    assert streamed == redact_sensitive_text("".join(lines), known_secrets=known)
    events = [json.loads(line) for line in streamed.splitlines()][::3]
    rebuilt = "".join(
        e.get("content") or e.get("delta") or e["event"]["delta"]["text"] for e in events
    )
    assert not secrets.leaks(secret, rebuilt, length=4)
    assert rebuilt.startswith("It is [REDACTED:")
    assert rebuilt.endswith("], I think.")
