"""Runs random PyTorch modules through `pumice`, and compares each with eager PyTorch.

It prints the smallest form that it finds of each failure, and exits with 1 if there was any.
"""

import argparse
import collections
import functools
import gc
import io
import shutil
import signal
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import torch
from generated.grow import operator_groups
from generated.trial import (
    REAL_TARGETS,
    TARGETS,
    Refused,
    Skipped,
    draw_trial,
    find_fault,
    shrink,
    target_files,
)
from harness import Pumice
from sweep.parallel import Tally, flags_at, in_processes, parse_options

SECONDS_TO_DRAW = 30
SECONDS_TO_HANG = 90


def judge(seed, options):
    """Gives "right", "wrong", "refused" or "skipped", and what there is to say, the cause first."""
    signal.alarm(SECONDS_TO_DRAW)
    targets = options.target or (REAL_TARGETS if options.real_sizes else TARGETS)
    trial = draw_trial(seed, targets, options.real_sizes)
    trial = replace(trial, options=(*trial.options, *flags_at(options, seed)))
    signal.alarm(0)
    with tempfile.TemporaryDirectory() as folder:
        pumice = Pumice(Path(folder), seconds=SECONDS_TO_HANG)
        try:
            fault = find_fault(pumice, trial)
        except Skipped as reason:
            return "refused" if isinstance(reason, Refused) else "skipped", *reason.args
        if not fault:
            return "right", ""
        trial = shrink(pumice, trial, time.monotonic() + options.shrink_seconds)
    with tempfile.TemporaryDirectory() as folder:
        again = find_fault(Pumice(Path(folder), seconds=SECONDS_TO_HANG), trial, is_shrunk=True)
        story = f"{trial}\n{again or f'Only at times: {fault}'}"
        if options.keep:
            (Path(folder) / "fault.txt").write_text(story)
            shutil.copytree(folder, options.keep / str(seed), dirs_exist_ok=True)
    return "wrong", story


def warm_up():
    """Pays once, before any fork, for what PyTorch sets up on first use."""
    for is_wild in (False, True):
        operator_groups(is_wild)
    target_files()
    model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Softmax(0))
    shapes = ({0: torch.export.Dim.AUTO},)
    program = torch.export.export(model, (torch.ones(2, 3),), dynamic_shapes=shapes)
    torch.export.save(program.run_decompositions(), io.BytesIO())
    program.module()
    gc.freeze()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the first graph")
    parser.add_argument("--count", type=int, default=100, help="how many seeds to try in a row")
    parser.add_argument(
        "--target", action="append", help="draw only from these targets, such as native; repeatable"
    )
    parser.add_argument(
        "--real-sizes",
        action="store_true",
        help="tensors of 10^5 to 10^7 elements, and chains of views",
    )
    parser.add_argument(
        "--shrink-seconds", type=float, default=60, help="how long to simplify each failure"
    )
    parser.add_argument("--keep", type=Path, help="a folder for the files of each failure")
    options = parse_options(parser)
    warm_up()
    seeds = collections.deque(range(options.seed, options.seed + options.count))
    tally, work = Tally("graphs"), functools.partial(judge, options=options)
    for seed, verdict in in_processes(work, seeds, options.jobs):
        if isinstance(verdict, Exception):
            tally.add(f"seed {seed}", "wrong", verdict)
        else:
            tally.add(f"seed {seed}", *(verdict or ("skipped", "PyTorch crashed or hung")))
    return tally.finish()


if __name__ == "__main__":
    sys.exit(main())
