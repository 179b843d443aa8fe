"""Score the diagnosis on a file of labelled failures, and time it.

    python -m benchmarks.diagnosis [FILE] [--misses]

FILE holds a JSON object a line: `stdout`, `stderr`, `exit_code`, `kind`, the `expected` class, a
`cause` that the quoted line must contain, and `retry_after_s` where the provider states a wait.
The default is the cases of unseen agents. No rule, weight or threshold may be tuned on those, or on
the held-back cases.
"""

import argparse
import json
import math
import statistics
import time
from pathlib import Path

from nexuscore.diagnosis import diagnose
from nexuscore.taxonomy import ERROR_CLASSES

TUNED = Path(__file__).with_name("failures-tuned.jsonl")
AGENTS = Path(__file__).with_name("failures-agents.jsonl")
UNSEEN = Path(__file__).with_name("failures-unseen-agents.jsonl")
LARGE_BYTES = 5_000_000


def read_cases(path):
    cases = []
    for number, line in enumerate(path.read_text("utf-8-sig").split("\n"), 1):
        if line.strip():
            try:
                case = json.loads(line)
                ERROR_CLASSES[case["expected"]]
            except (ValueError, KeyError, TypeError) as error:
                raise SystemExit(f"{path}, line {number}: not a case ({error!r})") from None
            cases.append({"id": f"line {number}", **case})
    return cases


def run(case, **options):
    streams = {stream: case.get(stream) or "" for stream in ("stdout", "stderr")}
    known = {name: case[name] for name in ("exit_code", "kind", "command") if name in case}
    return diagnose(**streams, **known, **options)


def checks(case, **options):
    """Each measure that applies to this case, and whether the diagnosis met it."""
    found, retryable = run(case, **options), ERROR_CLASSES[case["expected"]].retryable
    met = {"class": found.error_class == case["expected"], "retry": found.retryable == retryable}
    if case.get("cause"):
        met["cause"] = case["cause"] in found.cause
    if (wait_s := case.get("retry_after_s")) is not None:
        stated = found.retry_after_s
        met["wait"] = stated is not None and math.isclose(stated, wait_s, rel_tol=0.01)
    if not retryable:
        met["hopeless, not retried"] = not found.retryable
    return met


def cpu_s(case, repeats):
    start = time.process_time()
    for _ in range(repeats):
        run(case)
    return (time.process_time() - start) / repeats


def large_logs():
    cause = "openai.RateLimitError: Error code: 429 - Rate limit reached\n"
    count = LARGE_BYTES // 50
    yield "progress", cause + "INFO uploaded one more part of the build artefact\n" * count
    yield "warnings", cause + "".join(f"WARN {n:x} probe failed: timeout\n" for n in range(count))
    yield "one line", "word " * 5 * count + cause.strip() + " word" * 5 * count


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("file", nargs="?", type=Path, default=UNSEEN)
    parser.add_argument("--misses", action="store_true", help="show each case that fell short")
    parser.add_argument("--rules-only", action="store_true", help="leave out the second opinion")
    options = parser.parse_args()
    if not options.file.is_file() or not (cases := read_cases(options.file)):
        parser.error(f"no cases in {options.file}")
    results = [checks(case, rules_only=options.rules_only) for case in cases]
    for case, met in zip(cases, results, strict=True):
        if options.misses and not all(met.values()):
            print(f"{case['id']}: wanted {case['expected']}, {case.get('cause')!r}\n  {run(case)}")
    for measure in ("class", "retry", "cause", "wait", "hopeless, not retried"):
        if scores := [met[measure] for met in results if measure in met]:
            print(f"{measure:<22} {sum(scores):>4}/{len(scores):<4} {statistics.mean(scores):.1%}")
    times = [cpu_s(case, 10) * 1e6 for case in cases]
    print(f"CPU a case: median {statistics.median(times):.0f} µs, most {max(times):.0f} µs")
    for name, text in large_logs():
        case = {"stderr": text}
        size = f"{len(text) / 1e6:.1f} MB"
        print(f"{size}, {name}: {cpu_s(case, 1) * 1e3:.0f} ms, {run(case).error_class}")


if __name__ == "__main__":
    main()
