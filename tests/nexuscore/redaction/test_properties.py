import json
import random
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nexuscore import redact_sensitive_text
from nexuscore.redaction import StreamRedactor
from nexuscore.redaction.text import WINDOW
from tests.support import redaction_samples as tables
from tests.support.secrets import anthropic_key, leaks, password, private_key

KNOWN = (password(7),)
TEMPLATES = (tables.KEYS + tables.SETTINGS + tables.LOOK_ALIKES).split("\n")
SAMPLES = [tables.fill(template, random.Random(template))[0] for template in TEMPLATES]
GLUE = [*" \n\"'\\=:,{}", "\r\n", "\x1b[0m", "です", "password", "token=", "[REDACTED:x]", *KNOWN]

pieces = st.sampled_from(SAMPLES) | st.sampled_from([*GLUE, private_key()]) | st.text(max_size=4)
texts = st.builds(str.join, st.sampled_from(["", " ", "\n"]), st.lists(pieces, max_size=6))
seeded = settings(max_examples=200, derandomize=True, database=None, deadline=None)


def redact(text):
    return redact_sensitive_text(text, known_secrets=KNOWN)


@seeded
@given(texts)
def test_redacting_twice_changes_nothing(text):
    once = redact(text)
    assert redact(once) == once


@seeded
@given(texts)
def test_every_line_keeps_its_number(text):
    assert redact(text).count("\n") == text.count("\n")


@seeded
@given(texts, st.sampled_from(["message", "password", "token"]), st.booleans(), st.booleans())
def test_json_stays_json(text, name, ascii_only, nested):
    document = json.dumps({name: text, "secret": 12345678, "n": [1]}, ensure_ascii=ascii_only)
    if nested:
        document = json.dumps({"out": document, "n": [1]})
    assert json.loads(redact(document))["n"] == [1]


@seeded
@given(texts, st.lists(st.floats(0, 1), max_size=8))
def test_any_split_into_writes_gives_the_same_text(text, places):
    cuts = [0, *sorted(int(place * len(text)) for place in places), len(text)]
    redactor = StreamRedactor(KNOWN)
    written = "".join(redactor.feed(text[start:end]) for start, end in pairwise(cuts))
    assert written + redactor.finish() == redact(text)


@seeded
@given(texts, texts)
def test_a_known_value_goes_whatever_surrounds_it(before, after):
    assert KNOWN[0] not in redact(before + KNOWN[0] + after)


@pytest.mark.parametrize("edge", [WINDOW - 16 * 1024, WINDOW])
@pytest.mark.parametrize("back", [3, 40])
def test_a_secret_at_the_edge_of_a_window_in_a_long_line_goes(edge, back):
    key, value = anthropic_key(), password()
    for secret, written in [(key, key), (value, f"the_service_password={value}")]:
        redacted = redact_sensitive_text("." * (edge - back) + f" {written} " + "." * 20_000)
        assert not leaks(secret, redacted)
        assert redacted.count(".") == edge - back + 20_000


def test_a_line_without_end_is_not_held_for_ever():
    assert len(StreamRedactor().feed("." * 3 * WINDOW)) >= 2 * WINDOW
