"""Exports a generated graph, runs it in some way, and shrinks both if the answer is wrong."""

import functools
import json
import math
import operator
import random
import re
import subprocess
import time
from dataclasses import dataclass, replace

import numpy as np
import torch
from harness import cause_of
from sweep.real_sizes import FEWEST_ELEMENTS, prime_factors
from torch.export import Dim

from .graph import TRACED
from .grow import LARGE_SIZES, grow
from .module import GraphModule, alone, in_a_branch, in_a_loop
from .oracle import is_misrecorded, oracles_for

TINY_TARGET = {
    "maxImageDimension2D": 64,
    "maxImageDimension3D": 16,
    "maxStorageBufferRange": 4096,
    "maxPerStageDescriptorStorageBuffers": 4,
    "maxComputeWorkGroupCount": [4, 65535, 65535],
}
TARGETS = [
    "generic",
    "generic",
    "native",
    "native",
    "android",
    "desktop.json",
    "large.json",
    "tiny.json",
]
REAL_TARGETS = ["generic", "android", "native"]
SIZES = [1, 1, 2, 3, 4, 5, 8, 16, 17, 33, 65, 130]
# The calls that a program may turn down though PyTorch answers them.
FAIR_REFUSALS = re.compile(r"would change the rank|would exceed the target's")
HALF_OVERFLOWS = re.compile(r"(overflow|65,?504).*fp32", re.DOTALL)


@functools.cache
def target_files():
    """Forms of the default device, which must be able to run what is lowered for them."""
    listing = subprocess.run(["pumice", "devices", "--json"], capture_output=True, check=True)
    native = json.loads(listing.stdout)
    addressable = min(native["maxStorageBufferRange"], 2**30 - 4)
    return {
        "tiny.json": TINY_TARGET,
        "small.json": TINY_TARGET | {"maxStorageBufferRange": 65536},
        "desktop.json": {"base": "desktop", "maxStorageBufferRange": addressable},
        "large.json": native | {"computeUnits": 132},
    }


class Skipped(Exception):
    """The trial says nothing about Pumice. The arguments are the cause, and any details."""


class Refused(Skipped):
    """Pumice said why it cannot take the graph."""


@dataclass(frozen=True)
class Trial:
    graph: object
    decomposes: bool
    is_bounded: bool
    setting: object
    options: tuple
    sizes: tuple
    # How many times the largest size each bound is.
    headroom: tuple = (1, 1)

    def __str__(self):
        form = "decomposed" if self.decomposes else "as exported"
        form += f", {self.setting.__name__.replace('_', ' ')}"
        sizes = f"{'bounded ' * self.is_bounded}sizes {self.sizes}"
        sizes += f", headroom {self.headroom}" * (self.headroom != (1, 1))
        return f"{self.graph}\n{form}, with [{' '.join(self.options)}], at {sizes}"

    def smaller(self):
        for step in reversed(self.graph.steps):
            yield replace(self, graph=self.graph.without(step))
        for name in self.graph.outputs:
            outputs = tuple(other for other in self.graph.outputs if other != name)
            yield replace(self, graph=replace(self.graph, outputs=outputs))
        for option in self.options:
            yield replace(self, options=tuple(other for other in self.options if other != option))
        if self.decomposes:
            yield replace(self, decomposes=False)
        if self.setting is not alone:
            yield replace(self, setting=alone)
        if self.headroom != (1, 1):
            yield replace(self, headroom=(1, 1))
        if self.graph.is_dynamic:
            yield replace(self, graph=replace(self.graph, is_dynamic=False), sizes=(TRACED,))


def real_sizes_for(graph, chance):
    """Dynamic sizes at which the largest tensor has about `graph.elements`."""
    counts = [x.numel() for x in graph.evaluate().values() if x.numel()]
    powers = [[prime_factors(count).count(size) for size in TRACED] for count in counts]

    def largest(sizes):
        growth = [size / traced for size, traced in zip(sizes, TRACED, strict=True)]
        grown = (n * math.prod(map(pow, growth, p)) for n, p in zip(counts, powers, strict=True))
        return max(grown, default=0)

    sizes = list(TRACED)
    leanings = chance.choice([(1, 1), (1, 20), (20, 1)])
    odds = [leaning * any(p[axis] for p in powers) for axis, leaning in enumerate(leanings)]
    while any(odds) and largest(sizes) < graph.elements:
        axis = chance.choices((0, 1), odds)[0]
        sizes[axis] += sizes[axis] // 4 + chance.randint(0, 3)
    return tuple(sizes)


def draw_trial(seed, targets, has_real_sizes):
    graph = grow(seed, has_real_sizes)
    chance = random.Random(seed)
    target = chance.choice(targets)
    options = [
        f"--target={'small.json' if graph.is_large and target == 'tiny.json' else target}",
        f"--storage={chance.choice(['buffer', 'texture'] + ['auto'] * has_real_sizes)}",
    ]
    if chance.random() < 0.25:
        options.append("--precision=fp16")
    if chance.random() < 0.25:
        options.append(f"--cpu-op={str(chance.choice(graph.steps).overload).replace('_.', '.')}")
    choices = SIZES + LARGE_SIZES * graph.is_large
    drawn = zip(chance.sample(choices, 3), chance.sample(SIZES, 3), strict=True)
    sizes = drawn if graph.is_dynamic else [TRACED]
    decomposes, is_bounded = chance.random() < 0.3, chance.random() < 0.7
    setting = alone if graph.mutates() else chance.choice([alone] * 6 + [in_a_branch, in_a_loop])
    trial = Trial(graph, decomposes, is_bounded, setting, tuple(options), (TRACED, *sizes))
    if not has_real_sizes:
        return trial
    if not graph.is_dynamic:
        return replace(trial, sizes=(TRACED,) * (1 + graph.mutates()))
    headroom = tuple(chance.sample([1, chance.choice([1, 1, 4, 100_000])], 2))
    # The first is the export's example, so that PyTorch's guards admit a call of a real size.
    real = real_sizes_for(graph, chance)
    sizes = (real, tuple(size - chance.randint(0, size // 2) for size in real), TRACED)
    return replace(trial, sizes=sizes, headroom=headroom)


def export(trial, path):
    graph = trial.graph
    largest = map(max, zip(*trial.sizes, strict=True))
    bounds = dict(zip(TRACED, map(operator.mul, largest, trial.headroom), strict=True))
    dims = tuple(
        {
            axis: Dim.AUTO(max=bounds[traced]) if trial.is_bounded else Dim.AUTO
            for axis, traced in graph.dynamic_axes(x).items()
        }
        for x in graph.inputs.values()
    )
    try:
        program = torch.export.export(
            GraphModule(graph, trial.setting), graph.call_at(trial.sizes[0]), dynamic_shapes=(dims,)
        )
        program = program.run_decompositions() if trial.decomposes else program
        torch.export.save(program, path)
        return program, program.module()
    except Exception as error:
        raise Skipped("PyTorch cannot export it", repr(error)) from error


def refusal(message):
    return Refused(cause_of(message), message)


def find_fault(pumice, trial, is_shrunk=False):
    """Says what went wrong, or gives None if every call was right.

    The folder of `pumice` is left with the archive, the calls and what the wrong one should give.
    """
    # oneDNN's gelu turns an infinity into a NaN, and PyTorch's own kernels do not.
    torch.backends.mkldnn.enabled = not trial.graph.is_wild
    program, exported = export(trial, pumice.folder / "trial.pt2")
    oracles = oracles_for(trial.graph, exported, trial.sizes, "--precision=fp16" in trial.options)
    if not oracles:
        raise Skipped("the export differs from eager PyTorch")
    largest = max(x.numel() for oracle in oracles for x in oracle.values.values())
    if trial.graph.elements and largest < FEWEST_ELEMENTS and not is_shrunk:
        raise Skipped("PyTorch takes no call of a real size")
    calls = [oracle.call for oracle in oracles]
    for name, target in target_files().items():
        (pumice.folder / name).write_text(json.dumps(target))
    try:
        done = pumice("lower", "trial.pt2", "-o", "trial.pumice", *trial.options, status=(0, 3))
        # A definition that disagrees with a true record is wrong, however clearly it says so.
        if done.returncode == 3 and (
            "its definition" not in done.stderr or is_misrecorded(exported, calls[0])
        ):
            raise refusal(done.stderr)
        assert done.returncode == 0, done.stderr
        results = pumice.run("trial.pumice", calls)
    except (AssertionError, subprocess.TimeoutExpired) as error:
        if fair := FAIR_REFUSALS.search(str(error)):
            raise refusal(str(error)[fair.start() :]) from error
        if HALF_OVERFLOWS.search(str(error)) and any(x.may_overflow() for x in oracles):
            raise Refused("a half overflows", str(error)) from error
        return str(error)
    for index, (oracle, result) in enumerate(zip(oracles, results, strict=True)):
        if wrong := oracle.faults_in(result):
            if trial.decomposes and oracle.is_lost_by(program):
                raise Skipped("the decomposed graph differs from eager PyTorch")
            if oracle.is_unstable(wrong):
                raise Skipped("rounding alone changes PyTorch's answer")
            np.savez(pumice.folder / f"expected{index}.npz", **oracle.expected)
            counts = (f"{count} elements of {name}" for name, count in wrong.items())
            return f"at sizes {oracle.sizes}, {', '.join(counts)} differ from PyTorch's"
    return None


def shrink(pumice, trial, deadline):
    """The smallest trial that still fails, of those found by then."""
    for candidate in trial.smaller():
        if time.monotonic() > deadline:
            break
        try:
            is_whole = candidate.graph.inputs and candidate.graph.outputs
            if is_whole and find_fault(pumice, candidate, is_shrunk=True):
                return shrink(pumice, candidate, deadline)
        except Skipped:
            continue
    return trial
