"""Lowers and runs a model with 5 GiB of weights. Linux only; needs 12 GiB of disk and of memory."""

import argparse
import itertools
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from harness import assert_matches

WIDTHS = (16384, 20480, 16384, 20480, 16384)
MEMORY_LIMIT_MIB = 1024


def peak_anonymous_mib(command):
    """The most memory that the command held beside its mapped files."""
    process, peak = subprocess.Popen(command), 0
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text()
        peak = max([peak, *map(int, re.findall(r"RssAnon:\s*(\d+)", status))])
        time.sleep(0.005)
    if process.returncode != 0:
        sys.exit(process.returncode)
    return peak / 1024


@torch.no_grad()
def export(archive, call):
    layers = [torch.nn.Linear(*pair) for pair in itertools.pairwise(WIDTHS)]
    model, x = torch.nn.Sequential(*layers), torch.randn(3, WIDTHS[0])
    torch.export.save(torch.export.export(model, (x,)), archive)
    np.savez(call, x.numpy())
    return model(x).numpy()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="native")
    parser.add_argument("--lower-only", action="store_true", help="where there is no such GPU")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        archive, program, call = (Path(name, file) for file in ("m.pt2", "m.pumice", "call.npz"))
        expected = export(archive, call)
        flags = ["--target", options.target, "--require-gpu"]
        peak = peak_anonymous_mib(["pumice", "lower", archive, "-o", program, *flags])
        memory = f"{peak:.0f} MiB" if peak else "memory that this kernel does not report"
        print(f"lowered to {program.stat().st_size / 2**30:.2f} GiB in {memory}")
        assert peak < MEMORY_LIMIT_MIB
        if not options.lower_only:
            subprocess.run(["pumice", "run", program, call, "-o", Path(name, "out")], check=True)
            actual = np.load(Path(name, "out", call.name))["output_0"]
            assert_matches(actual, expected)
            print(f"largest error {np.abs(actual - expected).max() / np.abs(expected).max():.1e}")


if __name__ == "__main__":
    main()
