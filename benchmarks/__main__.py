"""python -m benchmarks [compare|inputs|senders|jobs|stored|soak]…"""

import argparse
import importlib
import resource
import shutil
import signal
import sys
from pathlib import Path

import uvloop

from benchmarks.rig import private_rig

BENCHMARKS = ("compare", "inputs", "senders", "jobs", "stored", "soak")

parser = argparse.ArgumentParser("python -m benchmarks", description="See docs/performance.md.")
parser.add_argument("names", nargs="*", metavar="|".join(BENCHMARKS), help="by default, compare")
parser.add_argument("--runs", type=int, default=3, help="of each stack in compare, and each case in senders")
parser.add_argument("--seconds", type=int, default=5, help="of load in each measurement")
parser.add_argument("--only", default="", help="only the stacks or cases whose name matches this pattern")
parser.add_argument("--chart", type=Path, help="where compare writes its chart, as SVG")
parser.add_argument(
    "--samples", type=Path, help='Shopify deliveries for inputs: {"headers", "body"} per line'
)
parser.add_argument("--events", type=int, default=5_000_000, help="that stored fills the database with")
parser.add_argument("--minutes", type=int, default=10, help="that soak lasts")
options = parser.parse_args()
if unknown := set(options.names) - set(BENCHMARKS):
    parser.error(f"there is no benchmark {unknown.pop()}")
if not shutil.which("wrk"):
    sys.exit("The benchmarks need wrk. Install it with `apt-get install wrk` or `brew install wrk`.")

_, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (8192, most_files))
signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
with private_rig(options) as rig:
    for name in options.names or ["compare"]:
        uvloop.run(importlib.import_module(f"benchmarks.{name}").run(rig))
