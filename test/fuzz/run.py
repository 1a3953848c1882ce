"""Runs one fuzzer of the `sanitize` preset. What it finds is kept in build-sanitize/corpus."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from oracles import ORACLES, wrongly_blamed
from seeds import ROOT, SEEDS

BUILD = ROOT / "build-sanitize"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fuzzer", choices=SEEDS)
    parser.add_argument("--seconds", type=int, default=300)
    options = parser.parse_args()
    program = BUILD / "bin" / f"fuzz-{options.fuzzer}"
    if not program.exists():
        parser.error("build it first: cmake --preset sanitize && cmake --build --preset sanitize")

    folder = BUILD / "corpus" / options.fuzzer
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    inputs, suspects = Path("inputs"), Path("suspects")
    if not inputs.exists():
        seeds = list(SEEDS[options.fuzzer]())
        inputs.mkdir()
        for index, seed in enumerate(seeds):
            (inputs / f"seed{index}").write_bytes(seed)
    shutil.rmtree(suspects, ignore_errors=True)
    if options.fuzzer in ORACLES:
        suspects.mkdir()

    limits = [f"-max_total_time={options.seconds}", "-timeout=20", "-rss_limit_mb=4096"]
    # Leaks are still found at the end. Looking after each input would take most of the time.
    limits.append("-detect_leaks=0")
    # Each further change to a graph makes it less likely to be read to its end.
    limits += ["-mutate_depth=2"] * (options.fuzzer in ORACLES)
    status = subprocess.run([program, inputs, *limits], check=False).returncode
    findings = list(wrongly_blamed(options.fuzzer, suspects))
    for path in findings:
        print(f"{folder / path} is valid, but: {path.with_suffix('.txt').read_text()}")
    if options.fuzzer in ORACLES:
        blamed = len(list(suspects.glob("*.input")))
        print(f"Of {blamed} inputs whose arguments were blamed, {len(findings)} are valid.")
    return status or len(findings) > 0


if __name__ == "__main__":
    sys.exit(main())
