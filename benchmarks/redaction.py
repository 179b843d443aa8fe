"""Score redaction on seeded samples, and time it on ordinary and on hostile text.

    python -m benchmarks.redaction [--seeds N] [--misses]

Times are CPU time, and the best of a few runs.
"""

import argparse
import json
import random
import time
from collections import Counter

from nexuscore.redaction import redact_sensitive_text
from tests.support import redaction_samples as tables
from tests.support.secrets import password

LOG_LINES = """
2026-01-12T09:00:01.«~d3»Z INFO  worker.queue picked up job «~d6» after «~d2» ms
2026-01-12T09:00:02.«~d3»Z DEBUG httpx POST https://api.example.com/v1/messages "HTTP/1.1 200 OK"
2026-01-12T09:00:03.«~d3»Z WARN  retrying request «~g» in 2.0 s
tests/unit/test_parser.py::test_handles_empty_input PASSED                [ «~d2»%]
tests/unit/test_report.py::test_rounds_half_up[case«~d1»] PASSED              [ «~d2»%]
  File "/srv/app/handlers/orders.py", line «~d3», in create_order
    total = sum(item.price * item.quantity for item in basket.items)
ValueError: could not convert string to float: 'n/a'
Collecting requests>=2.31 (from -r requirements.txt (line «~d1»))
npm warn deprecated inflight@1.0.6: This module is not supported, and leaks memory.
   Compiling serde_json v1.0.«~d3»
commit «~h40»
{"type":"assistant","id":"msg_01«~a22»","usage":{"input_tokens":«~d4»,"output_tokens":«~d3»}}
I will read the failing test first, and then look at how the session token is refreshed.
"""
HOSTILE_UNITS = [
    *("a", "A1b", " ", "\n", "\\", '"', "\x1b[", "\x1b[0m", "sk-", "eyJ-", "://a:", "mysql "),
    *("token=", "key ", 'password="', "password='", "password:\n", "cookie=a=1; ", "パスワード「"),
    *("-----BEGIN PRIVATE " + "KEY-----\n", "token=a1b2c3d4e5 ", "[REDACTED:"),
    *(
        "echo ",
        "login ",
        "A" * 22 + "-",
        "aB3" * 11 + ".",
        "aB3" * 11 + ":",
        "Authorization: a ",
        "a_pem=",
    ),
]


def score(seeds, show_misses):
    for name in ("KEYS", "SETTINGS", "LOOK_ALIKES"):
        table = getattr(tables, name)
        cases = [case for seed in range(seeds) for case in tables.samples(table, seed)]
        misses = Counter(
            case.template for case in cases if not case.is_handled(redact_sensitive_text(case.text))
        )
        print(f"{name.lower():32}{1 - misses.total() / len(cases):8.2%} of {len(cases):,}")
        for template, count in misses.most_common() if show_misses else ():
            print(f"  {count:5}  {template}")


def seconds(texts, *, runs=3, **options):
    times = []
    for _ in range(runs):
        start = time.process_time()
        for text in texts:
            redact_sensitive_text(text, **options)
        times.append(time.process_time() - start)
    return min(times)


def time_ordinary():
    rng = random.Random(0)
    templates = LOG_LINES.strip("\n").split("\n")
    lines = [tables.fill(rng.choice(templates), rng)[0] + "\n" for _ in range(40_000)]
    log = "".join(lines)
    leaky = "".join(line if n % 100 else f"token={password(n)}\n" for n, line in enumerate(lines))
    known = tuple(password(seed) for seed in range(5))
    for name, text, secrets in [
        ("ordinary log", log, ()),
        ("with 5 known secrets", log, known),
        ("with a secret every 100 lines", leaky, ()),
        ("as one JSON string", json.dumps(log), ()),
        ("with every line coloured", "".join(f"\x1b[32m{line}\x1b[0m" for line in lines), ()),
    ]:
        print(f"{name:32}{len(text) / seconds([text], known_secrets=secrets) / 1e6:8.1f} MB/s")

    fields = ["gpt-4.1", "owner/repo", "main", "429 Too Many Requests", "claude-sonnet-4-5"] * 2000
    pieces = [log[start : start + 2048] for start in range(0, 1_024_000, 2048)]
    for name, texts in [("a short field", fields), ("a 2 KB log", pieces)]:
        print(f"{name:32}{seconds(texts) / len(texts) * 1e6:8.1f} µs")


def time_hostile():
    """Linear time shows as a growth of about 4 for four times the text."""
    results = []
    for unit in HOSTILE_UNITS:
        small, large = (seconds([unit * (size // len(unit))], runs=2) for size in (50_000, 200_000))
        results.append((large, large / small, unit))
    slowest, _, unit = max(results)
    print(f"{'slowest hostile text':32}{0.2 / slowest:8.2f} MB/s, {unit!r} repeated")
    print(f"{'most growth for 4 times the text':32}{max(growth for _, growth, _ in results):8.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--misses", action="store_true", help="list the templates that failed")
    arguments = parser.parse_args()
    score(arguments.seeds, arguments.misses)
    time_ordinary()
    time_hostile()
