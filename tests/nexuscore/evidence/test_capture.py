import random
import tracemalloc

import pytest

from nexuscore.evidence.capture import BLOCK_BYTES, Capture
from nexuscore.evidence.truncate import CUT_MARKER, MAX_LOG_BYTES
from nexuscore.redaction import Redactor
from tests.support import secrets
from tests.support.commands import THROTTLED

MIB = 1024 * 1024
FILLER = b"compiling module 12345 of the project, which goes well\n"


def filler(size):
    return (FILLER * (size // len(FILLER) + 1))[-size:]


def capture(*parts, known=()):
    stream = Capture()
    for part in parts:
        for start in range(0, len(part), 65_000):
            stream.feed(part[start : start + 65_000])
    return stream.finish(Redactor(tuple(known)))


def test_a_short_stream_is_kept_whole_without_colours_or_redrawn_lines():
    data = "\x1b[31m赤\x1b[0m\n10%\r100%\n".encode()
    captured = capture(*(data[at : at + 1] for at in range(len(data))))
    assert captured.text == "赤\n100%\n"
    assert (captured.has_gaps, captured.original_bytes) == (False, len(data))


def test_a_cause_in_the_middle_outlasts_floods_of_other_alarms():
    rng = random.Random(1)

    def alarms():
        words = ("".join(rng.choices("abcdefgh", k=8)) for _ in range(30))
        return b"".join(f"note: failing over to {w}\n".encode() + filler(60_000) for w in words)

    captured = capture(alarms(), f"\n{THROTTLED}\n".encode(), alarms(), filler(MIB))
    assert captured.has_gaps
    assert f"\n{THROTTLED}\n" in captured.text


def test_an_error_before_megabytes_of_progress_and_one_after_are_both_kept():
    progress = b"\rdownloading 45% [=====>     ]" * 100_000
    captured = capture(progress, b"\nError: first\n", progress, b"\nError: last\n")
    assert "Error: first\n" in captured.text
    assert captured.text.endswith("Error: last\n")
    assert len(captured.text) < 1000


@pytest.mark.parametrize("line_end", [b"\n", b" "])
def test_memory_does_not_grow_with_the_stream(line_end):
    chunk = filler(64 * 1024).replace(b"\n", line_end)
    stream = Capture()
    tracemalloc.start()
    for _ in range(320):
        stream.feed(chunk)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * MIB


SIZE = 120 * BLOCK_BYTES
EDGES = [31, 32, 120 - 66, 120 - 65]


@pytest.mark.parametrize(
    ("secret", "known"),
    [(secrets.private_key(), False), (secrets.openai_key(), False), (secrets.password(), True)],
    ids=["private key", "api key", "known"],
)
def test_no_part_of_a_secret_survives_at_the_edge_of_a_gap(secret, known):
    data = bytearray(filler(SIZE))
    for edge in EDGES:
        start = edge * BLOCK_BYTES - len(secret) // 2
        data[start - 1 : start + len(secret) + 1] = f"\n{secret}\n".encode()
    captured = capture(bytes(data), known=[secret] if known else [])
    assert captured.has_gaps
    lines = (line for line in secret.splitlines() if not line.startswith("-----"))
    assert not any(secrets.leaks(line, captured.text) for line in lines)


def test_the_markers_account_for_what_is_missing_and_the_line_stays_true():
    captured = capture(filler(3 * MIB), f"{THROTTLED}\n".encode(), filler(3 * MIB))
    excerpt = captured.excerpt(captured.text.split("\n").index(THROTTLED) + 1)
    cuts = [int(number.replace(",", "")) for number in CUT_MARKER.findall(excerpt.text)]
    assert excerpt.text.split("\n")[excerpt.line - 1] == THROTTLED
    assert len(excerpt.text.encode()) <= MAX_LOG_BYTES
    assert sum(cuts) + len(excerpt.text) == pytest.approx(captured.original_bytes, abs=1000)


def test_a_cause_deep_in_one_long_line_is_kept():
    words = b"word " * 40_000
    excerpt = capture(words, THROTTLED.encode(), b" ", words).excerpt(1, THROTTLED)
    assert excerpt.text.split("\n")[excerpt.line - 1].startswith(THROTTLED)
