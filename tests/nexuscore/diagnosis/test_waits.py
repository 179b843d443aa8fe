from datetime import UTC, datetime

import pytest

from nexuscore.diagnosis.waits import stated_wait_s

SENT = "date: Mon, 02 Mar 2026 10:00:00 GMT"


@pytest.mark.parametrize(
    ("text", "wait_s"),
    [
        ("Retry-After: 20", 20),
        ("retry-after: 20\nretry-after-ms: 1500", 1.5),
        ("x-amz-retry-after: 250", 0.25),
        (f"retry-after: Mon, 02 Mar 2026 10:01:30 GMT\n{SENT}", 90),
        (f"retry-after: Mon, 02 Mar 2026 09:00:00 GMT\n{SENT}", 0),
        ("{'retry-after': '7'}", 7),
        (r"{\"retryDelay\": \"37.5s\"}", 37.5),
        ("retry_delay {\n  seconds: 41\n}", 41),
        ("Please try again in 820ms.", 0.82),
        ("Please try again in 1h2m3.5s.", 3723.5),
        ("Try again in 2 days 3 hours and 1 minute", 183_660),
        ("30秒後に再試行してください", 30),
        ("Réessayez dans 2 minutes", 120),
        ("retry-after: 999999999999", 366 * 86_400),
    ],
)
def test_wait_is_read_from_headers_fields_and_prose(text, wait_s):
    assert stated_wait_s(text) == wait_s


@pytest.mark.parametrize(
    "text",
    [
        "Retrying in 2s",
        "Try again in 3 different ways",
        "retry-after: soon",
        "retry-after: -5",
        "retry-after: Mon, 99 Mar 2026 10:00:00 GMT",
    ],
)
def test_what_asks_for_no_wait_gives_none(text):
    assert stated_wait_s(text) is None


@pytest.mark.parametrize(
    ("text", "minutes"),
    [
        ("You've hit your session limit · resets 3:10am (UTC)", 10),
        ("Your limit resets 1pm (Asia/Tokyo)", 60),
        ("Your limit resets 12am (UTC)", 21 * 60),
        ("Your limit resets 2:59am (UTC)", 0),
        ("Weekly limit reached · resets Jan 2 at 3am (UTC)", 2 * 24 * 60),
        ("Claude AI usage limit reached|1798689600", 60),
        ("Your limit resets 3am (Nowhere/Known)", None),
        ("The counter resets 3 times", None),
    ],
)
def test_a_reset_time_becomes_a_wait(text, minutes):
    now = datetime(2026, 12, 31, 3, tzinfo=UTC)
    assert stated_wait_s(text, now=now) == (minutes and minutes * 60)
