import argparse
import os
import platform
from functools import partial

from benchmarks import with_django  # noqa: F401
from benchmarks.baseline import add_baseline_option
from benchmarks.server.ingestion import measure_ingestion
from benchmarks.server.pages import measure_pages
from benchmarks.server.scale import measure_scale
from benchmarks.server.upgrade import measure_upgrade
from benchmarks.server.variety import measure_variety
from tests.support.trial import DATABASES

parser = argparse.ArgumentParser(description="Measure the server over HTTP.")
parser.add_argument("--database", choices=DATABASES, help="default: both")
parser.add_argument("--only", choices=["ingestion", "variety", "pages", "upgrade", "scale"])
parser.add_argument("--runs", type=int, default=10**6, help="of the large history (default: 1e6)")
add_baseline_option(parser)
options = parser.parse_args()
if options.only == "upgrade" and not options.baseline:
    parser.error("name the commit to upgrade from with --baseline")
if options.only == "scale" and options.database != "postgresql":
    parser.error("scale is measured with --database postgresql")
parts = {
    "ingestion": measure_ingestion,
    "variety": measure_variety,
    "pages": partial(measure_pages, runs=options.runs),
}
if options.baseline:
    parts["upgrade"] = partial(measure_upgrade, runs=options.runs)
if options.only == "scale":
    parts["scale"] = partial(measure_scale, runs=options.runs)

print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
for database in [options.database] if options.database else DATABASES:
    print(f"\n{database}")
    for name in [options.only] if options.only else parts:
        parts[name](database, options.baseline)
