"""Runs trials in processes of their own, since PyTorch crashes on some of the guessed calls."""

import collections
import contextlib
import logging
import multiprocessing
import os
import re
import shlex
import sys
import traceback
import warnings
from multiprocessing.connection import wait

import torch


def parse_options(parser):
    """Adds the flags that all such scripts have, and readies this process to fork."""
    parser.add_argument("--jobs", type=int, default=1, help="how many to try at once")
    parser.add_argument(
        "--lower-flags",
        default="",
        help="more flags for each lowering, as --lower-flags='--schedule-seed {seed}'",
    )
    options = parser.parse_args()
    # Decomposing would start CUDA, which a forked process cannot use.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)
    return options


def flags_at(options, seed):
    """Each flag is one word with its value, so that shrinking can drop it whole."""
    words = shlex.split(options.lower_flags.replace("{seed}", str(seed)))
    flags = []
    for word in words:
        flags.append(word if word.startswith("-") else f"{flags.pop()}={word}")
    return flags


def _work(function, pipe, parents_end):
    parents_end.close()
    # PyTorch's kernels print warnings that no filter sees. A failure goes through the pipe.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    while (item := pipe.recv()) is not None:
        try:
            pipe.send(function(item))
        except Exception:
            pipe.send(RuntimeError(traceback.format_exc()))


class _Worker:
    def __init__(self, function):
        context = multiprocessing.get_context("fork")
        self.pipe, other = context.Pipe()
        self.process = context.Process(target=_work, args=(function, other, self.pipe))
        self.process.start()
        other.close()
        self.done = 0

    def stop(self):
        with contextlib.suppress(OSError):
            self.pipe.send(None)
        self.process.join()


def in_processes(function, waiting, jobs, per_process):
    """Gives each item of the deque, which may still grow, with what `function` makes of it.

    That is an exception if it raised one, and None if its process died.
    """
    idle, running = [], {}
    while waiting or running:
        while waiting and len(running) < jobs:
            worker, item = idle.pop() if idle else _Worker(function), waiting.popleft()
            worker.pipe.send(item)
            running[worker.pipe] = item, worker
        for pipe in wait(list(running)):
            item, worker = running.pop(pipe)
            try:
                result = pipe.recv()
            except (EOFError, ConnectionError):
                result = None
            worker.done += 1
            if result is None or worker.done == per_process:
                worker.stop()
            else:
                idle.append(worker)
            yield item, result
    for worker in idle:
        worker.stop()


def cause_of(message):
    """A refusal without the names and numbers of one model, so that its kind can be counted."""
    return re.sub(r"'[^' ]*'|\S*\d\S*", "_", " ".join(message.split()))[:200]


class Tally:
    """Prints each fault, and one example of each cause of a refusal or a skip, as they come."""

    def __init__(self, noun):
        self.noun = noun
        self.verdicts, self.causes = collections.Counter(), collections.Counter()

    def add(self, subject, verdict, story="", details=""):
        """The verdict is "right", "wrong", "refused" or "skipped". The last two tell a cause."""
        self.verdicts[verdict] += 1
        if verdict == "wrong":
            print(f"\n{subject} is wrong:\n{story}\n", flush=True)
        elif verdict != "right":
            cause = f"{verdict}: {story}"
            self.causes[cause] += 1
            if self.causes[cause] == 1:
                said = " ".join((details or story).split())
                print(f"{subject} was {verdict}: {said[:300]}", flush=True)
        if self.verdicts.total() % 500 == 0:
            print(self, flush=True)

    def __str__(self):
        kinds = ("right", "wrong", "refused", "skipped")
        counts = ", ".join(f"{self.verdicts[kind]} {kind}" for kind in kinds)
        return f"{self.verdicts.total()} {self.noun}: {counts}"

    def finish(self):
        """Gives the exit status."""
        for cause, count in self.causes.most_common():
            print(f"{count:5} {cause}")
        print(self)
        return 1 if self.verdicts["wrong"] else 0
