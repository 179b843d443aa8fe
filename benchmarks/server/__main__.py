import argparse
import os
import platform

from benchmarks import with_django  # noqa: F401
from benchmarks.server.ingestion import measure_ingestion
from benchmarks.server.pages import measure_pages
from tests.support.trial import DATABASES

parser = argparse.ArgumentParser(description="Measure the server, over HTTP and under gunicorn.")
parser.add_argument("--database", choices=DATABASES, help="default: both")
parser.add_argument("--only", choices=["ingestion", "pages"], help="default: both")
parser.add_argument("--runs", type=int, default=10**6, help="of the large history (default: 1e6)")
parser.add_argument(
    "--seeded",
    metavar="DATABASE_URL",
    help="a large history made earlier by `nexusweb seed --days 365`; runs and accounts are added",
)
options = parser.parse_args()

print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
for database in [options.database] if options.database else DATABASES:
    print(f"\n{database}")
    if options.only != "pages":
        measure_ingestion(database)
    if options.only != "ingestion":
        measure_pages(database, runs=options.runs, seeded=options.seeded)
