import argparse
import importlib
import json
import os
import platform
import sys
import time
from pathlib import Path

import bench
from bench import publish

SUITES = ("latency", "language", "lowering")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=bench.__doc__)
    parser.add_argument("--suites", nargs="*", choices=SUITES, default=SUITES)
    parser.add_argument("--models", nargs="+", help="only these of a suite's models")
    parser.add_argument("--peers", nargs="+", help="only these runners, as named in the tables")
    parser.add_argument("--pumice", default="pumice", help="the command to measure")
    parser.add_argument("--target", default="native", help="Pumice's target, such as a tuned file")
    parser.add_argument("--llama-bench", default="llama-bench", help="from llama.cpp, with Vulkan")
    parser.add_argument(
        "--executorch-python", default=sys.executable, help="a Python that has ExecuTorch"
    )
    parser.add_argument(
        "--results",
        type=Path,
        default=publish.RESULTS,
        help="the folder for the JSON results; the docs are written only from the default one",
    )
    return parser.parse_args()


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    return f"{names[0] if names else platform.machine()}, {len(os.sched_getaffinity(0))} cores"


def main() -> int:
    options = parse_options()
    options.results.mkdir(parents=True, exist_ok=True)
    failed = False
    for suite in options.suites:
        path = options.results / f"{suite}.json"
        kept = publish.read_rows(path)
        rows = []
        for row in importlib.import_module(f"bench.{suite}").measure(options):
            print(json.dumps(row), flush=True)
            failed |= "failure" in row
            rows.append(row | {"date": time.strftime("%Y-%m-%d"), "processor": processor()})
            # A model's figures all come from one run. A run that is cut short keeps what it has.
            kept = [old for old in kept if old["model"] != row["model"]]
            path.write_text(json.dumps({"rows": kept + rows}, indent=1) + "\n")
    if options.results == publish.RESULTS:
        publish.write_docs()
    return int(failed)


sys.exit(main())
