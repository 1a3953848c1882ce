"""Drives the `pumice` command as a user would, with eager PyTorch as the oracle."""

import copy
import json
import os
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch.utils import _pytree as pytree

ROOT = Path(__file__).resolve().parents[2]
ABSOLUTE_SLACK = 1e-6
VALIDATION = {
    "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
    "VK_KHRONOS_VALIDATION_VALIDATE_SYNC": "true",
}


class Lambda(torch.nn.Module):
    """A function as a module. Its inputs are one tuple: `dynamic_shapes` is `((spec, ...),)`."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


class Holder(torch.nn.Module):
    """`function(self, *inputs)` as a module, with named layers and buffers."""

    def __init__(self, function, **members):
        super().__init__()
        self.function = function
        for name, member in members.items():
            is_buffer = torch.is_tensor(member) and not isinstance(member, torch.nn.Parameter)
            (self.register_buffer if is_buffer else self.__setattr__)(name, member)

    def forward(self, *inputs):
        return self.function(self, *inputs)


class Report(dict):
    """The JSON report of a lowering."""

    def node(self, name):
        return next(node for node in self["nodes"] if node["name"] == name)

    def ops_on(self, placement):
        return [node["op"] for node in self["nodes"] if node["placement"] == placement]

    def tensors_in(self, storage):
        return [tensor["name"] for tensor in self["tensors"] if tensor["storage"] == storage]

    @property
    def placements(self):
        return [partition["placement"] for partition in self["partitions"]]


@dataclass
class Lowered:
    program: Path
    report: Report


def to_array(value):
    if not isinstance(value, torch.Tensor):
        return np.asarray(value)
    value = value.detach().resolve_conj().resolve_neg()
    return (value.float() if value.dtype == torch.bfloat16 else value).numpy().copy()


def assert_matches(actual, expected, tolerance=1e-4, name="output"):
    """Floats may be off by `tolerance` times the largest finite value. All else is exact."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, err_msg=name)
        return
    expected = expected.astype(np.float64)
    slack = tolerance * np.abs(expected[np.isfinite(expected)]).max(initial=0) + ABSOLUTE_SLACK
    np.testing.assert_allclose(actual, expected, rtol=0, atol=slack, err_msg=name)


def cosine(actual, expected):
    actual, expected = (np.asarray(x, np.float64).ravel() for x in (actual, expected))
    return actual @ expected / (np.linalg.norm(actual) * np.linalg.norm(expected))


@torch.no_grad()
def eager_results(module, calls):
    """What `pumice run` should write for each call. State carries over, in a copy of `module`."""
    module = copy.deepcopy(module)
    results = []
    for call in calls:
        leaves = pytree.tree_leaves(module(*copy.deepcopy(call)))
        results.append({f"output_{index}": to_array(leaf) for index, leaf in enumerate(leaves)})
    return results


def as_module(model):
    return model.eval() if isinstance(model, torch.nn.Module) else Lambda(model)


class Pumice:
    """The `pumice` command, working in one test's folder. A call is a tuple of arguments."""

    def __init__(self, folder, extra_flags=(), seconds=600):
        self.folder = folder
        self.extra_flags = extra_flags
        self.seconds = seconds

    def __call__(self, *arguments, status=0, env=None):
        """Runs a subcommand under the validation layer, and checks its exit status."""
        command = ["pumice", *map(str, arguments)]
        done = self.launch(command, VALIDATION | (env or {}))
        said = f"{shlex.join(command)}\n{done.stderr}{done.stdout[-4000:]}"
        assert done.returncode in (status if isinstance(status, tuple) else (status,)), said
        assert "Validation Error" not in done.stdout + done.stderr, said
        return done

    def launch(self, command, variables):
        return subprocess.run(
            command,
            capture_output=True,
            text=True,
            cwd=self.folder,
            env=os.environ | variables,
            timeout=self.seconds,
        )

    def export(self, model, example, dynamic_shapes=None, *, form="default", name="model"):
        """Saves a module, or a function with one entry of `dynamic_shapes` per argument."""
        if dynamic_shapes is not None and not isinstance(model, torch.nn.Module):
            dynamic_shapes = (tuple(dynamic_shapes),)
        program = torch.export.export(
            copy.deepcopy(as_module(model)), copy.deepcopy(example), dynamic_shapes=dynamic_shapes
        )
        if form == "core":
            program = program.run_decompositions()
        path = self.folder / f"{name}.pt2"
        torch.export.save(program, path)
        return path

    def lower(self, archive, *flags):
        program = self.folder / f"{Path(archive).stem}.pumice"
        report = program.with_suffix(".report.json")
        self("lower", archive, "-o", program, "--report", report, *flags, *self.extra_flags)
        return Lowered(program, Report(json.loads(report.read_text())))

    def save_calls(self, calls):
        paths = [self.folder / f"call{index}.npz" for index in range(len(calls))]
        for path, call in zip(paths, calls, strict=True):
            np.savez(path, *map(to_array, pytree.tree_leaves(call)))
        return paths

    def run(self, program, calls, *flags):
        """Makes the calls in one process, on poisoned memory. Gives each one's arrays by name."""
        paths = self.save_calls(calls)
        results = self.folder / "results"
        self("run", program, *paths, "-o", results, "--poison", *flags)
        return [dict(np.load(results / path.name)) for path in paths]

    def refusal(self, program, call):
        """The message with which a program turns a call down."""
        return self("run", program, *self.save_calls([call]), "-o", "results", status=1).stderr

    def compare(self, program, model, calls, tolerance=1e-4):
        pairs = zip(self.run(program, calls), eager_results(as_module(model), calls), strict=True)
        for index, (actual, expected) in enumerate(pairs):
            for name, array in expected.items():
                assert_matches(actual[name], array, tolerance, f"call {index}, {name}")

    def check(
        self,
        model,
        calls,
        dynamic_shapes=None,
        *,
        flags=(),
        form="default",
        tolerance=1e-4,
        all_on_gpu=True,
    ):
        """Exports at the first call, lowers, compares every call with PyTorch; gives the report."""
        lowered = self.lower(self.export(model, calls[0], dynamic_shapes, form=form), *flags)
        self.compare(lowered.program, model, calls, tolerance)
        if all_on_gpu and "--cpu-only" not in self.extra_flags:
            assert [node for node in lowered.report["nodes"] if node["placement"] == "cpu"] == []
        return lowered.report
