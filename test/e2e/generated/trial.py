"""Exports a generated graph, runs it in some way, and shrinks both if the answer is wrong."""

import random
from dataclasses import dataclass, replace

import numpy as np
import torch
from harness import to_array
from sweep.samples import REFUSALS

from .graph import TRACED_SIZE, GraphModule
from .grow import grow, is_tame

HALVES = (torch.float16, torch.bfloat16)


class Skipped(Exception):  # noqa: N818
    """The trial says nothing about Pumice, or Pumice said why it cannot take it."""


@dataclass(frozen=True)
class Trial:
    graph: object
    decomposes: bool
    options: tuple
    sizes: tuple

    def __str__(self):
        form = "decomposed" if self.decomposes else "as exported"
        return f"{self.graph}\n{form}, with [{' '.join(self.options)}], at sizes {self.sizes}"

    def smaller(self):
        for step in reversed(self.graph.steps):
            yield replace(self, graph=self.graph.without(step))
        for name in self.graph.outputs:
            outputs = tuple(other for other in self.graph.outputs if other != name)
            yield replace(self, graph=replace(self.graph, outputs=outputs))
        for option in self.options:
            yield replace(self, options=tuple(other for other in self.options if other != option))
        if self.graph.is_dynamic:
            yield replace(self, graph=replace(self.graph, is_dynamic=False), sizes=(TRACED_SIZE,))


def draw_trial(seed):
    graph = grow(seed)
    chance = random.Random(seed)
    options = [
        f"--target={chance.choice(['generic', 'android', 'native'])}",
        f"--storage={chance.choice(['buffer', 'texture'])}",
    ]
    if chance.random() < 0.15:
        options.append("--precision=fp16")
    if chance.random() < 0.3:
        options.append(f"--cpu-op={str(chance.choice(graph.steps).overload).replace('_.', '.')}")
    sizes = chance.sample([1, 2, 3, 4, 5, 16, 33], 3) if graph.is_dynamic else []
    return Trial(graph, chance.random() < 0.3, tuple(options), (TRACED_SIZE, *sizes))


def export(trial, path):
    graph = trial.graph
    dims = tuple(
        dict.fromkeys(graph.dynamic_axes(x), torch.export.Dim.AUTO) for x in graph.inputs.values()
    )
    try:
        program = torch.export.export(
            GraphModule(graph), graph.call_at(TRACED_SIZE), dynamic_shapes=(dims,)
        )
        program = program.run_decompositions() if trial.decomposes else program
        torch.export.save(program, path)
        return program.module()
    except Exception as error:
        raise Skipped("PyTorch cannot export it") from error


def agree(actual, expected, tolerance):
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return False
    if expected.dtype.kind != "f":
        return np.array_equal(actual, expected)
    return np.allclose(
        actual, expected, rtol=0, atol=tolerance * np.abs(expected).max(initial=1).item()
    )


class Oracle:
    """What eager PyTorch gives at one size."""

    def __init__(self, trial, size):
        self.graph, self.size = trial.graph, size
        self.values = self.graph.evaluate(size)
        self.stores_halves = "--precision=fp16" in trial.options
        dtypes = {value.dtype for value in self.values.values()}
        self.tolerance = 1e-3
        if self.stores_halves or dtypes & set(HALVES):
            self.tolerance = 1e-1 if torch.bfloat16 in dtypes else 2e-2

    def differences(self, outputs, strictness=1):
        return [
            name
            for name, actual in zip(self.graph.outputs, outputs, strict=True)
            if not agree(actual, to_array(self.values[name]), self.tolerance / strictness)
        ]

    def is_unstable(self):
        """Whether errors of rounding alone would change PyTorch's own answer."""
        generator = torch.Generator().manual_seed(0)

        def disturb(tensor):
            if tensor.is_floating_point() and 0 not in tensor.stride():
                roundoff = max(
                    2 * torch.finfo(tensor.dtype).eps, 2e-3 if self.stores_halves else 2e-6
                )
                noise = (
                    torch.randn(tensor.shape, generator=generator, dtype=torch.float64) * roundoff
                )
                tensor.copy_(tensor + noise * (tensor.abs() + 0.1))

        try:
            runs = [self.graph.evaluate(self.size, disturb) for _ in range(12)]
        except REFUSALS:
            return True
        return any(
            self.differences([to_array(run[name]) for name in self.graph.outputs], 2)
            for run in runs
        )


def oracle_for(trial, exported, size):
    """Nothing unless the export admits the size, and gives eager PyTorch's answer there."""
    try:
        oracle = Oracle(trial, size)
        exported.load_state_dict(trial.graph.weights, strict=False)
        outputs = [to_array(output) for output in exported(*trial.graph.call_at(size))]
    except (*REFUSALS, KeyError):
        return None
    return (
        oracle
        if all(map(is_tame, oracle.values.values())) and not oracle.differences(outputs)
        else None
    )


def find_fault(pumice, trial):
    """Says what went wrong, or gives None if every call was right."""
    archive, program = pumice.folder / "trial.pt2", pumice.folder / "trial.pumice"
    exported = export(trial, archive)
    oracles = list(filter(None, (oracle_for(trial, exported, size) for size in trial.sizes)))
    if not oracles:
        raise Skipped("the export differs from eager PyTorch")
    # Each call starts from the first state, so a program that has any makes only one.
    if any(not torch.equal(oracles[0].values[name], x) for name, x in trial.graph.weights.items()):
        oracles = oracles[-1:]
    try:
        done = pumice(
            "lower", archive, "-o", program, *trial.options, *pumice.extra_flags, status=(0, 3)
        )
        if done.returncode == 3 and "its definition" not in done.stderr:
            raise Skipped(f"refused: {done.stderr}")
        assert done.returncode == 0, done.stderr
        results = pumice.run(program, [trial.graph.call_at(oracle.size) for oracle in oracles])
    except AssertionError as error:
        if "would change the rank" in str(error):
            raise Skipped("refused: a size of 1 would change a rank") from error
        return str(error)
    for oracle, result in zip(oracles, results, strict=True):
        wrong = oracle.differences(
            [result[f"output_{index}"] for index in range(len(trial.graph.outputs))]
        )
        if wrong and not oracle.is_unstable():
            return f"at size {oracle.size}, {', '.join(wrong)} differ from PyTorch's"
    return None


def shrink(pumice, trial, fault):
    """The smallest trial found that still fails, and its fault."""
    for candidate in trial.smaller():
        if candidate.graph.inputs and candidate.graph.outputs:
            try:
                remaining = find_fault(pumice, candidate)
            except Skipped:
                continue
            if remaining:
                return shrink(pumice, candidate, remaining)
    return trial, fault
