"""Runs random PyTorch modules through `pumice`, and compares each with eager PyTorch.

It prints the smallest form that it finds of each failure, and exits with 1 if there was any.
"""

import argparse
import collections
import gc
import io
import logging
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import traceback
import warnings
from multiprocessing.connection import wait
from pathlib import Path

import torch
from generated.grow import operator_groups
from generated.trial import TARGETS, Refused, Skipped, draw_trial, find_fault, shrink, target_files
from harness import Pumice

SECONDS_TO_DRAW = 120
SECONDS_TO_HANG = 90


def judge(seed, options):
    """Gives "right", "wrong", "refused" or "skipped", and what there is to say about it."""
    signal.alarm(SECONDS_TO_DRAW)
    trial = draw_trial(seed, options.target or TARGETS)
    signal.alarm(0)
    with tempfile.TemporaryDirectory() as folder:
        pumice = Pumice(Path(folder), seconds=SECONDS_TO_HANG)
        try:
            fault = find_fault(pumice, trial)
        except Skipped as reason:
            return "refused" if isinstance(reason, Refused) else "skipped", str(reason)
        if not fault:
            return "right", ""
        trial = shrink(pumice, trial)
    with tempfile.TemporaryDirectory() as folder:
        again = find_fault(Pumice(Path(folder), seconds=SECONDS_TO_HANG), trial)
        story = f"{trial}\n{again or f'Only at times: {fault}'}"
        if options.keep:
            (Path(folder) / "fault.txt").write_text(story)
            shutil.copytree(folder, options.keep / str(seed), dirs_exist_ok=True)
    return "wrong", story


def judge_and_send(seed, options, pipe):
    try:
        pipe.send(judge(seed, options))
    except Exception:
        pipe.send(("wrong", traceback.format_exc()))


def verdicts(options):
    """Each seed has a process of its own, since PyTorch crashes on some of the guessed calls."""
    context = multiprocessing.get_context("fork")
    waiting = collections.deque(range(options.seed, options.seed + options.count))
    running = {}
    while waiting or running:
        while waiting and len(running) < options.jobs:
            seed = waiting.popleft()
            receiver, sender = context.Pipe(duplex=False)
            process = context.Process(target=judge_and_send, args=(seed, options, sender))
            process.start()
            sender.close()
            running[receiver] = seed, process
        for receiver in wait(list(running)):
            seed, process = running.pop(receiver)
            try:
                yield seed, *receiver.recv()
            except EOFError:
                yield seed, "skipped", "PyTorch crashed or hung"
            process.join()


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
    parser.add_argument("--jobs", type=int, default=1, help="how many to try at once")
    parser.add_argument(
        "--target", action="append", help="draw only from these targets, such as native; repeatable"
    )
    parser.add_argument("--keep", type=Path, help="a folder for the files of each failure")
    options = parser.parse_args()

    # Decomposing would start CUDA, which a forked process cannot use.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)
    warm_up()
    tally = collections.Counter()
    for seed, verdict, story in verdicts(options):
        tally[verdict] += 1
        if verdict == "wrong":
            print(f"\nseed {seed} is wrong:\n{story}\n", flush=True)
        elif verdict != "right":
            print(f"seed {seed} was {verdict}: {' '.join(story.split())[:300]}", flush=True)
        if tally.total() % 100 == 0 or tally.total() == options.count:
            counts = (f"{tally[kind]} {kind}" for kind in ("right", "wrong", "refused", "skipped"))
            print(f"{tally.total()} graphs: {', '.join(counts)}", flush=True)
    return 1 if tally["wrong"] else 0


if __name__ == "__main__":
    sys.exit(main())
