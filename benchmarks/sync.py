"""How quickly and how well `nexus sync` recognises changes.

    python -m benchmarks.sync                 5,000 changes against 50,000 made-up commits
    python -m benchmarks.sync CLONE [DAYS]    the pull requests of a mirror of a GitHub repository

In a mirror, each `refs/pull/N/head` stands for a run's change, without its number. The expected
state comes from the messages on the default branch, which must be squash-merged.
"""

import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from nexuscore import git
from nexuscore.git.history import History
from nexuscore.git.patches import as_text, patches_between
from nexuscore.integration.outcomes import RunChange, outcomes
from nexuscore.reporting.wire import Change

COMMITS, CHANGES, FILES = 50_000, 5_000, 2_000


def made_up_history(now: int) -> Iterator[str]:
    """As `git fast-import` reads it. Each commit edits a line in each of one to three files."""
    chance = random.Random(0)
    files = {f"src/{n % 40}/{n}.py": [f"line {i}" for i in range(100)] for n in range(FILES)}
    names = list(files)
    for number in range(COMMITS):
        at = now - (COMMITS - number) * 50
        yield f"commit refs/heads/main\ncommitter A <a@example.com> {at} +0000\ndata 0\n"
        for name in chance.sample(names, chance.randint(1, 3)) if number else names:
            files[name][chance.randrange(100)] = f"edit {number}"
            yield f"M 644 inline {name}\ndata <<END\n" + "\n".join(files[name]) + "\nEND\n"


def changes_of(root: Path, heads: list[tuple[str, str | None, int]]) -> list[RunChange]:
    """From each change's last commit, its base and its time."""
    patches = patches_between(((head, base) for head, base, _ in heads), root)
    runs: list[RunChange] = []
    for (_, patch), (_, base, at) in zip(patches, heads, strict=True):
        known = {"paths": sorted(patch.ids)[:1000], "patch_id": as_text(patch.id()), "base": base}
        runs.append(RunChange(len(runs), at, Change(state="open", **known)))
    return runs


def states_of(root: Path, runs: list[RunChange]) -> list[str]:
    began, cpu_s = time.monotonic(), sum(os.times()[:4])
    paths = {path for run in runs for path in run.change.paths or ()}
    since, tip = min(run.started_at for run in runs), git.run("rev-parse", "HEAD", cwd=root)
    history = History(root, tip, since, paths)
    found = outcomes(runs, history, now=0, complete_since=0)
    took = f"{time.monotonic() - began:.1f} s, {sum(os.times()[:4]) - cpu_s:.1f} s of CPU"
    print(f"{len(runs):,} changes against {len(history.commits):,} commits: {took}")
    return [found[run.id].state if run.id in found else "open" for run in runs]


def log_of(root: Path, *options: str) -> list[tuple[str, int, str]]:
    listing = git.run("log", "-z", "--first-parent", "--format=%H %ct %B", *options, cwd=root)
    entries = (entry.split(" ", 2) for entry in listing.split("\0") if entry)
    return [(commit, int(at), message) for commit, at, message in entries]


def measure_speed() -> None:
    with tempfile.TemporaryDirectory() as folder:
        git.run("init", "--quiet", "--bare", "--initial-branch=main", folder)
        stream = "".join(made_up_history(int(time.time()))).encode()
        subprocess.run(["git", "fast-import", "--quiet"], cwd=folder, input=stream, check=True)
        chosen = log_of(Path(folder))[: -1 : COMMITS // CHANGES]
        runs = changes_of(Path(folder), [(commit, None, at) for commit, at, _ in chosen])
        for run in runs[::2]:
            run.change.patch_id = as_text(run.id + 1)
        print(dict(Counter(states_of(Path(folder), runs))), "where half were merged")


def measure_accuracy(root: Path, days: int) -> None:
    log = log_of(root, f"--since={days} days ago")
    reverted: set[str] = set()
    titles = {commit: message.partition("\n")[0] for commit, _, message in log}
    for commit, _, message in log:
        if message.lower().startswith("revert") and commit not in reverted:
            reverted |= {
                other
                for other, title in titles.items()
                if other != commit and (other in message or _is_quoted(title, titles[commit]))
            }
    squashes = {int(n): c for c in titles for n in re.findall(r"\(#(\d+)\)$", titles[c])}
    heads = dict(_pull_requests(root, since=log[-1][1], until=log[0][1]))
    results = Counter[tuple[str, str]]()
    for number, state in zip(
        heads, states_of(root, changes_of(root, [*heads.values()])), strict=True
    ):
        commit = squashes.get(number)
        expected = "reverted" if commit in reverted else "merged" if commit else "open"
        results[expected, state] += 1
        if state != expected:
            print(f"#{number} is {state}, not {expected}")
    for (expected, state), count in sorted(results.items()):
        print(f"{expected}, found {state}: {count:,}")


def _pull_requests(
    root: Path, since: int, until: int
) -> Iterator[tuple[int, tuple[str, str, int]]]:
    shown = "--format=%(refname:lstrip=2) %(objectname) %(authordate:unix)"
    for line in git.run("for-each-ref", shown, "refs/pull/*/head", cwd=root).splitlines():
        name, head, at = line.split()
        if since <= int(at) <= until and (base := git.ask("merge-base", "HEAD", head, cwd=root)):
            yield int(name.removesuffix("/head")), (head, base, int(at))


def _is_quoted(title: str, revert: str) -> bool:
    words = re.sub(r" \(#\d+\)$", "", title)
    return revert.startswith((f'Revert "{words}"', f'Revert "{title}"'))


if __name__ == "__main__":
    if sys.argv[1:]:
        measure_accuracy(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 730)
    else:
        measure_speed()
