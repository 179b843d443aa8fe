"""Count the grouping's two kinds of mistake on generated causes.

    python -m benchmarks.grouping [--misses]

A split is one fault in several groups. A merge is several faults in one group.
"""

import string
import sys
from collections import defaultdict
from datetime import UTC, datetime
from random import Random

import benchmarks.with_django  # noqa: F401
from nexuscore.diagnosis.grouping import group_of

VARIANTS = 30
WORDS = ["login", "cache", "parser", "upload", "search", "export", "theme", "retry"]
SERVICES = ["billing", "orders", "users", "catalog", "mail"]
PROGRAMS = ["jq", "rg", "terraform", "kubectl", "helm"]
# Each line is one fault. What is in braces changes from one occurrence to the next.
FAULTS = [
    ("connection", "Error: pod/api-{hash}-{suffix} is not ready"),
    ("connection", "dial tcp: lookup worker-{suffix}.internal on {ip}:53: no such host"),
    ("setup", "runner fv-az{n}-{n}: image is not available"),
    ("setup", "Error on host ci-{hex}: licence server is down"),
    ("resources", "container {word}_{word} was OOMKilled"),
    ("resources", "ENOSPC: no space left on device, write '/tmp/{base62}/{word}.log'"),
    ("unexpected", "{date} job failed: queue is empty"),
    ("unexpected", "[{iso}] sync failed after {n} items in {n}.{n}s"),
    ("unexpected", "SMTPDataError: (550, b'This message has been blocked. ({base62})')"),
    ("unexpected", "job {uuid} was evicted at {sha}"),
    ("git", "! [rejected] {branch} -> {branch} (fetch first)"),
    ("git", "! [remote rejected] {branch} -> {branch} (protected branch hook declined)"),
    ("git", "fatal: couldn't find remote ref {branch}"),
    ("git", "fatal: a branch named '{branch}' already exists"),
    ("invalid_request", "CAPIError: 400 400 Bad Request (Request ID: {ray})"),
    ("quota", "You've hit your limit · resets {hour} (Europe/Madrid)"),
    ("quota", "You've hit your weekly limit · resets {day}, {hour} (UTC)"),
    ("rate_limit", "Used {n} of 30000. Try again in {n}m{n}.5s. Request req_{base62}"),
    ("patch_apply", "error: patch failed: src/{word}.py:{n}"),
    ("context_length", "prompt is too long: {n} tokens > 200000 maximum"),
    ("agent_limit", "{preface}Reached {maximum} turns ({n})"),
    ("auth", "{preface}API Error: 401 Invalid bearer token"),
    *(("server_error", f"curl: (22) The URL returned error: {n}") for n in (500, 502, 503)),
    *(("setup", f"sh: {{n}}: {name}: not found") for name in PROGRAMS),
    *(("setup", f"/home/{{word}}/a.sh: line {{n}}: /opt/bin/{p}: No such file") for p in PROGRAMS),
    *(("sandbox", f"FAILED tests/test_{s}.py::test_it - assert {{n}} == 3") for s in SERVICES),
    *(("invalid_request", f"404 Not Found for https://{s}.example/v1/{{n}}") for s in SERVICES),
    *(("invalid_request", f"HTTP 404 from http://gateway:8000/{s}/{{uuid}}") for s in SERVICES),
    *(("unexpected", f"KeyError: '{name}'") for name in SERVICES),
    *(("unexpected", f"Exited with code {code}") for code in (1, 2, 3)),
    *(("sandbox", f"src/a.ts({{n}},{{n}}): error TS{code}: bad") for code in (2304, 2345)),
]  # fmt: skip


class Details:
    def __init__(self, rng):
        self.rng = rng

    def __getitem__(self, name):
        rng, k8s = self.rng, "bcdfghjklmnpqrstvwxz2456789"
        at = datetime.fromtimestamp(rng.randrange(1_700_000_000, 1_800_000_000), UTC)

        def chars(alphabet, *counts):
            return ["".join(rng.choices(alphabet, k=count)) for count in counts]

        return {
            "hash": chars(k8s, 10)[0],
            "suffix": chars(k8s, 5)[0],
            "hex": chars("0123456789abcdef", 8)[0],
            "sha": chars("0123456789abcdef", 40)[0],
            "uuid": "-".join(chars("0123456789abcdef", 8, 4, 4, 4, 12)),
            "ray": ":".join(chars("0123456789ABCDEF", 4, 6, 6, 6, 8)),
            "base62": chars(string.ascii_letters + string.digits, 16)[0],
            "n": rng.randint(1, 399),
            "ip": f"10.0.{rng.randrange(256)}.{rng.randrange(256)}",
            "word": rng.choice(WORDS),
            "branch": rng.choice(["", "fix/", "sam/"]) + "-".join(rng.sample(WORDS, 2)),
            "date": f"{at:%a %b %e %H:%M:%S UTC %Y}",
            "iso": at.isoformat(),
            "day": f"{at:%b} {at.day}",
            "hour": f"{at.hour % 12 + 1}{rng.choice(['', ':20'])}{at:%p}".lower(),
            "preface": rng.choice(["", "Error: ", "[ERROR] ", "error_during_execution: "]),
            "maximum": rng.choice(["max", "maximum number of"]),
        }[name]


def mistakes(seed=0):
    """The faults that were split, with their patterns, and those that share a group."""
    details, patterns, faults = Details(Random(seed)), defaultdict(dict), defaultdict(set)
    for error_class, template in FAULTS:
        for _ in range(VARIANTS):
            group = group_of(error_class, template.format_map(details))
            patterns[template][group.key] = group.pattern
            faults[group.key].add(template)
    splits = {name: list(found.values()) for name, found in patterns.items() if len(found) > 1}
    return splits, [shared for shared in faults.values() if len(shared) > 1]


if __name__ == "__main__":
    splits, merges = mistakes()
    print(f"{len(FAULTS)} faults, {VARIANTS} variants each")
    print(f"split: {len(splits)} faults, {sum(len(p) - 1 for p in splits.values())} extra groups")
    print(f"merged: {sum(map(len, merges))} faults, in {len(merges)} groups")
    if "--misses" in sys.argv:
        print(*splits.items(), *merges, sep="\n")
