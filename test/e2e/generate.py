"""Runs random graphs through `pumice` in several ways, and compares each with eager PyTorch.

It prints the smallest form that it finds of each failure, and exits with 1 if there was any.
"""

import argparse
import collections
import functools
import gc
import io
import itertools
import math
import random
import shutil
import signal
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import torch
from generated.configuration import Configuration, on_the_gpu, target_files
from generated.judge import Judge, Refused, Skipped, shrink
from generated.operators import operator_groups, operators
from generated.steps import Control
from generated.trial import draw_trial
from sweep.parallel import Tally, flags_at, in_processes, parse_options

SECONDS_TO_DRAW = 30
# A guessed call may damage PyTorch's memory.
GRAPHS_IN_A_PROCESS = 200


def configurations_for(trial, seed, options):
    """The CPU executor, and then the GPU."""
    chance = random.Random(f"configurations {seed}")
    drawn = [Configuration(("--cpu-only", *trial.quantizing))]
    for _ in range(math.floor(options.gpu_runs + chance.random())):
        drawn.append(on_the_gpu(chance, trial.graph, options.target, trial.quantizing))
    return [replace(x, lowering=(*x.lowering, *flags_at(options, seed))) for x in drawn]


def features_of(judge, configuration):
    """What a right run has shown to work."""
    trial, graph = judge.trial, judge.graphs.get("whole", judge.trial.graph)
    flags = {flag.partition("=")[0] for flag in configuration.lowering + configuration.running}
    is_on_gpu = "--cpu-only" not in flags and not configuration.is_only_lowered
    found = {
        f"the {trial.form} form": True,
        "dynamic sizes": graph.is_dynamic,
        "an integer input": graph.takes_integer,
        "writes in place": any(step.mutates for step in trial.graph.steps),
        "NaNs and infinities": graph.is_wild,
        "halves near their limit": graph.is_loud and configuration.has_halves,
        "real sizes": judge.has_real_size(),
        "real sizes on the GPU": judge.has_real_size() and is_on_gpu,
        "entry points": len(judge.graphs) > 1,
        "quantized weights": judge.is_quantized,
        "a run on the GPU": is_on_gpu,
    }
    found |= dict.fromkeys(flags & {"--precision", "--schedule-seed", "--plan"}, is_on_gpu)
    found |= {step.op: True for step in graph.steps if isinstance(step, Control)}
    return {name for name, is_there in found.items() if is_there}


def tell_fault(trial, configuration, fault, folder, seed, options):
    again = fault
    # Each try at shrinking a hang would take as long.
    if "timed out" not in fault:
        deadline = time.monotonic() + options.shrink_seconds
        trial, configuration = shrink(trial, configuration, folder, deadline)
        again = Judge(trial, folder).find_fault(configuration)
    story = f"{trial}\nwith {configuration}\n{again or f'Only at times: {fault}'}"
    if options.keep:
        (folder / "fault.txt").write_text(story)
        shutil.copytree(folder, options.keep / str(seed), dirs_exist_ok=True)
    return story


def verdict_of(reason):
    return "refused" if isinstance(reason, Refused) else "skipped", *reason.args


def try_seed(seed, options):
    """Gives each run's verdict with what there is to say, and the features and operators shown."""
    signal.alarm(SECONDS_TO_DRAW)
    trial = draw_trial(seed, options.real_sizes, options.export_share)
    verdicts, features = [], set()
    with tempfile.TemporaryDirectory() as parent:
        folder = Path(parent, "trial")
        try:
            judge = Judge(trial, folder)
        except Skipped as reason:
            return [verdict_of(reason)], features, []
        finally:
            signal.alarm(0)
        for configuration in configurations_for(trial, seed, options):
            try:
                if fault := judge.find_fault(configuration):
                    story = tell_fault(trial, configuration, fault, folder, seed, options)
                    return [*verdicts, ("wrong", story)], set(), []
                verdicts.append(("right",))
                features |= features_of(judge, configuration)
            except Skipped as reason:
                verdicts.append(verdict_of(reason))
    return verdicts, features, [step.operator.name for step in trial.graph.steps if features]


def warm_up(exports):
    """Pays once, before any fork, for what PyTorch sets up on first use."""
    for mood in ((False, False), (False, True), (True, False)):
        operator_groups(*mood)
    target_files()
    if exports:
        model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Softmax(0))
        shapes = ({0: torch.export.Dim.AUTO},)
        program = torch.export.export(model, (torch.ones(2, 3),), dynamic_shapes=shapes)
        torch.export.save(program.run_decompositions(), io.BytesIO())
        program.module()
    gc.freeze()


def read_options():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=0, help="of the first graph")
    add("--count", type=int, default=100, help="how many seeds to try in a row")
    add("--minutes", type=float, default=math.inf, help="stop after so long, if that is sooner")
    add("--real-sizes", action="store_true", help="10^5 to 10^7 elements, and chains of views")
    add("--gpu-runs", type=float, default=2, help="on average for each graph, besides the CPU's")
    add("--export-share", type=float, default=0.05, help="of graphs that go through torch.export")
    add("--target", action="append", help="draw only from these, such as native; repeatable")
    add("--shrink-seconds", type=float, default=60, help="how long to simplify each failure")
    add("--keep", type=Path, help="a folder for the files of each failure")
    return parse_options(parser)


def longest_row(wrong, tried):
    edges = [tried.start - 1, *sorted(wrong), tried.stop]
    return max(after - before - 1 for before, after in itertools.pairwise(edges))


def main():
    options = read_options()
    warm_up(options.export_share > 0)
    deadline = time.monotonic() + 60 * options.minutes
    seeds = collections.deque(range(options.seed, options.seed + options.count))
    wrong = []
    runs, graphs, shown = Tally("runs"), Tally("graphs"), collections.Counter()
    unseen, work = {op.name for op in operators()}, functools.partial(try_seed, options=options)
    for seed, outcome in in_processes(work, seeds, options.jobs, GRAPHS_IN_A_PROCESS):
        if not isinstance(outcome, tuple):
            failure = ("wrong", outcome) if outcome else ("skipped", "PyTorch crashed or hung")
            outcome = [failure], set(), []
        verdicts, features, names = outcome
        for verdict in verdicts:
            runs.add(f"seed {seed}", *verdict)
        kinds = [verdict[0] for verdict in verdicts]
        graphs.verdicts[
            next(x for x in ("wrong", "right", "refused", "skipped") if x in kinds)
        ] += 1
        wrong += [seed] * ("wrong" in kinds)
        shown.update(features)
        unseen.difference_update(names)
        if time.monotonic() > deadline:
            seeds.clear()
    status, tried = runs.finish(), range(options.seed, options.seed + graphs.verdicts.total())
    print("Right with", ", ".join(f"{name}: {count}" for name, count in sorted(shown.items())))
    print(f"{len(unseen)} operators were in no right graph", *sorted(unseen) * (len(unseen) < 40))
    print(graphs)
    print(f"The longest row of seeds with nothing wrong has {longest_row(wrong, tried)}")
    print(f"The next seed is {tried.stop}")
    return status


if __name__ == "__main__":
    sys.exit(main())
