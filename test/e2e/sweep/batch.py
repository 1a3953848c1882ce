"""Puts many samples into one model in text form, runs it, and judges each."""

import json
import math
import re
import subprocess

import numpy as np
import torch
from harness import to_array
from resident import is_breakdown
from torch.utils import _pytree as pytree

from .draw import DTYPES
from .open_results import depends_on_ties, is_open
from .samples import REFUSALS, can_be_exported, in_doubles, is_plain, results_of

TOLERANCES = {torch.float16: 1e-2, torch.bfloat16: 5e-2, torch.float32: 1e-4, torch.float64: 1e-7}


class ModelText:
    """In a symbolic sample, every size above 1 and every number that may be symbolic is."""

    def __init__(self, samples):
        self.sizes = set()
        self.inputs = [0]
        self.declarations = ["symbol k in [-1, 1]", "input %k: int(k)"]
        self.nodes = []
        for number, sample in enumerate(samples):
            self.add(f"s{number}", sample)

    def __str__(self):
        symbols = [f"symbol n{size} in [1, {2 * size + 1}]" for size in sorted(self.sizes)]
        return "\n".join(["model {", *symbols, *self.declarations, *self.nodes, "}"])

    def add(self, name, sample):
        arguments = []
        for key, value in sample.arguments.items():
            may_vary = sample.symbolic and key not in sample.operator.static_arguments
            arguments.append(f"{key}={self.argument(value, sample.symbolic, may_vary)}")
        results = {f"%{name}_{index}": result for index, result in enumerate(sample.results)}
        declared = ", ".join(f"{ref}: {type_of(result)}" for ref, result in results.items())
        self.declarations.append(f"node {name} {sample.operator.name}")
        call = f"{sample.operator.name}({', '.join(arguments)}) from {name}"
        self.nodes.append(f"{declared} = {call}" if results else call)
        self.nodes += [f"output {ref}" for ref, result in results.items() if result is not None]

    def argument(self, value, symbolic, may_vary):
        if isinstance(value, torch.Tensor):
            varying = {size for size in value.shape if symbolic and size > 1}
            self.sizes |= varying
            shape = ", ".join(f"n{size}" if size in varying else str(size) for size in value.shape)
            self.inputs.append(value)
            self.declarations.append(f"input %x{len(self.inputs)}: {DTYPES[value.dtype]}[{shape}]")
            return f"%x{len(self.inputs)}"
        if isinstance(value, list | tuple):
            return f"[{', '.join(self.argument(item, symbolic, may_vary) for item in value)}]"
        if may_vary and type(value) is int and value != -1:
            return f"int(k + {value})"
        if may_vary and type(value) is float and math.isfinite(value):
            return f"real(k + {value})"
        return literal(value)


def literal(value):
    if isinstance(value, torch.dtype):
        return DTYPES[value.to_real()]
    if isinstance(value, torch.memory_format):
        return json.dumps(str(value).removeprefix("torch.").removesuffix("_format"))
    return json.dumps(str(value)) if isinstance(value, str | torch.device) else repr(value).lower()


def type_of(result):
    if isinstance(result, torch.Tensor):
        return f"{DTYPES[result.dtype]}{list(result.shape)}"
    return {bool: "bool(k == 0)", int: "int(1000000*k)", float: "real(0.0)"}.get(
        type(result), "none"
    )


def has_open_result(sample, position):
    operator, arguments, result = sample.operator, sample.arguments, sample.results[position]
    if depends_on_ties(operator, arguments, position):
        return arguments["self"].unique().numel() < arguments["self"].numel()
    return is_open(operator, arguments, position) and isinstance(result, torch.Tensor)


def results_in_doubles(sample):
    """PyTorch's results without the rounding of its own long sums, in their usual dtypes."""
    results = results_of(sample.operator, in_doubles(sample.arguments))
    return [
        exact.to(usual.dtype) if isinstance(usual, torch.Tensor) else exact
        for exact, usual in zip(results, sample.results, strict=True)
    ]


def compare(sample, actual):
    try:
        compare_with(sample.results, sample, actual)
    except AssertionError as difference:
        if all(map(is_plain, pytree.tree_leaves(sample.arguments))):
            raise
        try:
            compare_with(results_in_doubles(sample), sample, actual)
        except REFUSALS:
            raise difference from None


def compare_with(expected, sample, actual):
    leaves = pytree.tree_leaves([sample.arguments, sample.results])
    dtypes = [leaf.dtype for leaf in leaves if isinstance(leaf, torch.Tensor)]
    tolerance = max((TOLERANCES.get(dtype, 0) for dtype in dtypes), default=0)
    for position, got in enumerate(actual):
        wanted = to_array(expected[position])
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if has_open_result(sample, position):
            continue
        if wanted.dtype.kind == "f":
            # Inputs are near 1, and so is what a small result's rounding error is relative to.
            slack = tolerance * np.abs(wanted[np.isfinite(wanted)]).max(initial=1).item()
            np.testing.assert_allclose(got, wanted, rtol=0, atol=slack)
        elif "quantize" in sample.operator.name and tolerance > TOLERANCES[torch.float32]:
            # PyTorch rounds to halves before it rounds to integers.
            np.testing.assert_allclose(got.astype(int), wanted.astype(int), rtol=0, atol=1)
        else:
            np.testing.assert_array_equal(got, wanted)


class Judge:
    """Sorts samples into right, wrong and refused. PyTorch could not export the rest."""

    def __init__(self, pumice, flags):
        self.pumice, self.flags = pumice, flags
        self.right, self.wrong, self.refused = [], {}, {}

    @property
    def complaints(self):
        return [f"{sample}: {what}" for sample, what in self.wrong.items()]

    def complain(self, sample, what):
        if is_breakdown(what) or can_be_exported(sample):
            self.wrong[sample] = str(what)

    def write(self, samples):
        text = ModelText(samples)
        path = self.pumice.folder / "sweep.model"
        path.write_text(str(text))
        return path, tuple(text.inputs)

    def drop_unsupported(self, samples):
        explained = self.pumice("explain", self.write(samples)[0], "--format", "json", "--cpu-only")
        nodes = json.loads(explained.stdout)["nodes"]
        for sample, node in zip(list(samples), nodes, strict=True):
            if node["placement"] == "unsupported":
                samples.remove(sample)
                if "its definition" in node["reason"]:
                    self.complain(sample, node["reason"])
                else:
                    self.refused[sample] = node["reason"]

    def judge(self, samples):
        if not samples:
            return
        try:
            self.drop_unsupported(samples)
            path, inputs = self.write(samples)
            outputs = self.pumice.run(self.pumice.lower(path, *self.flags).program, [inputs])[0]
        except (AssertionError, subprocess.TimeoutExpired) as error:
            self.find_culprit(samples, error)
            return
        arrays = (outputs[f"output_{index}"] for index in range(len(outputs)))
        for sample in samples:
            try:
                compare(sample, [next(arrays) for result in sample.results if result is not None])
                self.right.append(sample)
            except AssertionError as error:
                self.complain(sample, error)

    def find_culprit(self, samples, error):
        named = re.search(r"node 's(\d+)'", str(error))
        if named or len(samples) == 1:
            self.complain(samples.pop(int(named[1]) if named else 0), error)
        parts = [samples] if named else [samples[::2], samples[1::2]]
        for part in parts:
            self.judge(part)
