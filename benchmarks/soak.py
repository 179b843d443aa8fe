"""Many faults against real servers, checking after each that no run is lost or doubled."""

import argparse
import os
import sys
import traceback
from collections import Counter
from contextlib import nullcontext
from itertools import cycle, islice

from benchmarks import with_django  # noqa: F401
from tests.support import faults
from tests.support.trial import DATABASES, small_disk, trial_on

# The disk that gets filled must otherwise have room for all the runs.
_EMPTY_SITE_MB, _MB_PER_FAULT = 400, 0.5
_FAULTS_PER_LINE = 25


def soak(database: str, *, rounds: int, seed: int) -> None:
    can_mount = os.getuid() == 0
    kinds = faults.FAULTS[database] + (faults.disk_filled,) * can_mount
    done, surprises = Counter[str](), Counter[str]()
    with (
        small_disk(_EMPTY_SITE_MB + round(rounds * _MB_PER_FAULT))
        if can_mount
        else nullcontext() as disk,
        trial_on(database, disk=disk, seed=seed) as trial,
    ):
        for fault in islice(cycle(kinds), rounds):
            try:
                fault(trial)
            except Exception:
                # Whether a run was lost can still be told, so hours of work go on.
                surprises[fault.__name__] += 1
                traceback.print_exc()
            trial.verify()
            done[fault.__name__] += 1
            if done.total() % _FAULTS_PER_LINE == 0:
                print(f"{done.total()} of {rounds} faults, {trial.total:,} runs", flush=True)
        trial.verify_rollups()
    print(f"{database}: {rounds} faults and {trial.total:,} runs, none lost or doubled")
    print(f"  faults: {dict(done)}\n  answers: {dict(trial.statuses)}")
    if not can_mount:
        print("  A full disk was not tried: only root can mount a small one.")
    if surprises:
        sys.exit(f"These faults did not go as expected: {dict(surprises)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=1000, help="in all (default: %(default)s)")
    parser.add_argument("--database", choices=DATABASES, help="default: half on each")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    databases = [options.database] if options.database else DATABASES
    for database in databases:
        soak(database, rounds=options.faults // len(databases), seed=options.seed)


if __name__ == "__main__":
    main()
