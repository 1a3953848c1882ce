"""Exports a generated graph, runs it in some way, and shrinks both if the answer is wrong."""

import functools
import json
import random
import re
import subprocess
from dataclasses import dataclass, replace

import numpy as np
import torch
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
SIZES = [1, 1, 2, 3, 4, 5, 8, 16, 17, 33, 65, 130]
# The calls that a program may turn down though PyTorch answers them.
FAIR_REFUSALS = re.compile(r"would change the rank|would exceed the target's")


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
    """The trial says nothing about Pumice."""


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

    def __str__(self):
        form = "decomposed" if self.decomposes else "as exported"
        form += f", {self.setting.__name__.replace('_', ' ')}"
        sizes = f"{'bounded ' * self.is_bounded}sizes {self.sizes}"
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
        if self.graph.is_dynamic:
            yield replace(self, graph=replace(self.graph, is_dynamic=False), sizes=(TRACED,))


def draw_trial(seed, targets):
    graph = grow(seed)
    chance = random.Random(seed)
    target = chance.choice(targets)
    options = [
        f"--target={'small.json' if graph.is_large and target == 'tiny.json' else target}",
        f"--storage={chance.choice(['buffer', 'texture'])}",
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
    return Trial(graph, decomposes, is_bounded, setting, tuple(options), (TRACED, *sizes))


def export(trial, path):
    graph = trial.graph
    bounds = dict(zip(TRACED, map(max, zip(*trial.sizes, strict=True)), strict=True))
    dims = tuple(
        {
            axis: Dim.AUTO(max=bounds[traced]) if trial.is_bounded else Dim.AUTO
            for axis, traced in graph.dynamic_axes(x).items()
        }
        for x in graph.inputs.values()
    )
    try:
        program = torch.export.export(
            GraphModule(graph, trial.setting), graph.call_at(TRACED), dynamic_shapes=(dims,)
        )
        program = program.run_decompositions() if trial.decomposes else program
        torch.export.save(program, path)
        return program, program.module()
    except Exception as error:
        raise Skipped(f"PyTorch cannot export it: {error!r}") from error


def find_fault(pumice, trial):
    """Says what went wrong, or gives None if every call was right.

    The folder of `pumice` is left with the archive, the calls and their expected results.
    """
    # oneDNN's gelu turns an infinity into a NaN, and PyTorch's own kernels do not.
    torch.backends.mkldnn.enabled = not trial.graph.is_wild
    program, exported = export(trial, pumice.folder / "trial.pt2")
    oracles = oracles_for(trial.graph, exported, trial.sizes, "--precision=fp16" in trial.options)
    if not oracles:
        raise Skipped("the export differs from eager PyTorch")
    calls = [oracle.call for oracle in oracles]
    pumice.save_calls(calls)
    for index, oracle in enumerate(oracles):
        np.savez(pumice.folder / f"expected{index}.npz", **oracle.expected)
    for name, target in target_files().items():
        (pumice.folder / name).write_text(json.dumps(target))
    try:
        done = pumice("lower", "trial.pt2", "-o", "trial.pumice", *trial.options, status=(0, 3))
        # A definition that disagrees with a true record is wrong, however clearly it says so.
        if done.returncode == 3 and (
            "its definition" not in done.stderr or is_misrecorded(exported, calls[0])
        ):
            raise Refused(done.stderr)
        assert done.returncode == 0, done.stderr
        results = pumice.run("trial.pumice", calls)
    except (AssertionError, subprocess.TimeoutExpired) as error:
        if refusal := FAIR_REFUSALS.search(str(error)):
            raise Refused(str(error)[refusal.start() :]) from error
        return str(error)
    for oracle, result in zip(oracles, results, strict=True):
        if wrong := oracle.differences(result):
            if trial.decomposes and oracle.is_lost_by(program):
                raise Skipped("the decomposed graph differs from eager PyTorch")
            if oracle.is_unstable():
                raise Skipped("rounding alone changes PyTorch's answer")
            return f"at sizes {oracle.sizes}, {', '.join(wrong)} differ from PyTorch's"
    return None


def shrink(pumice, trial):
    """The smallest trial found that still fails."""
    for candidate in trial.smaller():
        try:
            if candidate.graph.inputs and candidate.graph.outputs and find_fault(pumice, candidate):
                return shrink(pumice, candidate)
        except Skipped:
            continue
    return trial
