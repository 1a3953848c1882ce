"""Runs each registered operator on 10^5 to 10^7 elements, and compares it with eager PyTorch.

It exits with 1 if any is wrong.
"""

import argparse
import collections
import functools
import gc
import itertools
import random
import re
import signal
import sys
import tempfile
from pathlib import Path

from resident import Resident
from sweep.batch import Judge
from sweep.parallel import Tally, cause_of, flags_at, in_processes, parse_options
from sweep.samples import find_real_sample, is_in_pytorch, registry

# Operators in one model. More would save starts of the driver, but not fit in memory.
BATCH = 6
ATTEMPTS = 30
SECONDS_TO_DRAW = 60
SECONDS_TO_HANG = 120
SETTINGS = [
    "--target generic --storage buffer",
    "--target android",
    "--target native",
    "--target native --storage texture",
    "--cpu-only",
]


def judge(batch, options):
    """Gives a verdict on each operator, with what there is to say."""
    seed, setting, names = batch
    flags = setting.split() + flags_at(options, seed)
    samples, verdicts = [], []
    for op in (op for op in registry() if op.name in names):
        signal.alarm(SECONDS_TO_DRAW)
        if sample := find_real_sample(op, seed, ATTEMPTS):
            sample.symbolic = random.Random(f"{op.name} {seed}").random() < 0.5
            samples.append(sample)
        else:
            verdicts.append((op.name, "skipped", "PyTorch takes no guessed call of a real size"))
    signal.alarm(0)
    with tempfile.TemporaryDirectory() as folder:
        judge = Judge(Resident(Path(folder), seconds=SECONDS_TO_HANG), flags)
        judge.judge(list(samples))
    for sample in samples:
        if sample in judge.right:
            verdict = ("right",)
        elif sample in judge.wrong:
            verdict = "wrong", f"with [{' '.join(flags)}]: {judge.wrong[sample]}"
        elif sample in judge.refused:
            verdict = "refused", cause_of(judge.refused[sample]), judge.refused[sample]
        else:
            verdict = "skipped", "PyTorch cannot export it"
        verdicts.append((str(sample), *verdict))
    return verdicts


def batches(options):
    usable = [op for op in registry() if is_in_pytorch(op)]
    names = [op.name for op in usable if re.search(options.ops, op.name)]
    for seed in range(options.seed, options.seed + options.rounds):
        chance = random.Random(seed)
        for group in itertools.batched(chance.sample(names, len(names)), BATCH):
            yield seed, chance.choice(options.setting or SETTINGS), group


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the first round")
    parser.add_argument("--rounds", type=int, default=1, help="how often to try each operator")
    parser.add_argument("--ops", default="", help="only the operators that match")
    parser.add_argument(
        "--setting",
        action="append",
        help="draw only from these, as --setting='--target android'; repeatable",
    )
    options = parse_options(parser)
    waiting, tally = collections.deque(batches(options)), Tally("samples")
    gc.freeze()
    work = functools.partial(judge, options=options)
    for (seed, setting, names), verdicts in in_processes(work, waiting, options.jobs, 1):
        if isinstance(verdicts, list):
            for subject, *verdict in verdicts:
                tally.add(f"seed {seed}, {subject}", *verdict)
        elif len(names) > 1:
            waiting.extend((seed, setting, (name,)) for name in names)
        elif verdicts is None:
            tally.add(f"seed {seed}, {names[0]}", "skipped", "PyTorch crashed or hung")
        else:
            tally.add(f"seed {seed}, {names[0]}", "wrong", verdicts)
    return tally.finish()


if __name__ == "__main__":
    sys.exit(main())
