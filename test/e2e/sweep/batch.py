"""Puts many samples into one model in text form, runs it, and judges each."""

import json
import math
import re

import torch
from harness import assert_matches, to_array

from .draw import DTYPES

TOLERANCES = {torch.float16: 1e-2, torch.bfloat16: 5e-2, torch.float32: 1e-4, torch.float64: 1e-7}
UNSPECIFIED = re.compile(r"aten\.((new_)?empty|resize)")
# Among equal elements, any position is right.
TIED = re.compile(r"aten\.(sort|argsort|topk|kthvalue|mode|(nan)?median)\.")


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
        if isinstance(value, torch.dtype):
            return DTYPES[value.to_real()]
        if isinstance(value, str | torch.device):
            return json.dumps(str(value))
        if may_vary and type(value) is int and value != -1:
            return f"int(k + {value})"
        if may_vary and type(value) is float and math.isfinite(value):
            return f"real(k + {value})"
        return repr(value).lower()


def type_of(result):
    if isinstance(result, torch.Tensor):
        return f"{DTYPES[result.dtype]}{list(result.shape)}"
    return {bool: "bool(k == 0)", int: "int(1000000*k)", float: "real(0.0)"}.get(type(result), "none")


def is_random(sample):
    switches = [sample.arguments.get(name) for name in ("train", "training", "dropout", "dropout_p")]
    is_off = any(switch is not None and not switch for switch in switches)
    is_seeded = torch.Tag.nondeterministic_seeded in sample.operator.overload.tags
    return is_seeded and not is_off and "attention" not in sample.operator.name


def compare(sample, actual):
    expected = [result for result in sample.results if result is not None]
    tensors = [x for x in [*sample.arguments.values(), *expected] if isinstance(x, torch.Tensor)]
    tolerance = max((TOLERANCES.get(tensor.dtype, 0) for tensor in tensors), default=1e-4)
    for got, result in zip(actual, expected, strict=True):
        wanted = to_array(result)
        is_position = wanted.dtype.kind == "i" and result is expected[-1]
        may_tie = TIED.match(sample.operator.name) and tensors[0].unique().numel() < tensors[0].numel()
        if is_random(sample) or UNSPECIFIED.match(sample.operator.name) or (is_position and may_tie):
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        else:
            assert_matches(got, wanted, tolerance)


def write(pumice, samples):
    text = ModelText(samples)
    path = pumice.folder / "sweep.model"
    path.write_text(str(text))
    return path, text.inputs


def judge(pumice, samples, flags):
    """Gives the samples that Pumice accepts and gets right, and a complaint for each wrong one."""
    try:
        path, _ = write(pumice, samples)
        nodes = json.loads(pumice("explain", path, "--format", "json", "--cpu-only").stdout)["nodes"]
        refusals = {i: node["reason"] for i, node in enumerate(nodes) if node["placement"] == "unsupported"}
        complaints = [f"{samples[i]}: {reason}" for i, reason in refusals.items() if "its definition" in reason]
        accepted = [sample for i, sample in enumerate(samples) if i not in refusals]
        path, inputs = write(pumice, accepted)
        outputs = pumice.run(pumice.lower(path, *flags).program, [tuple(inputs)])[0]
    except AssertionError as error:
        if len(samples) == 1:
            return [], [f"{samples[0]}: {error}"]
        first, second = (judge(pumice, half, flags) for half in (samples[::2], samples[1::2]))
        return first[0] + second[0], first[1] + second[1]

    right = []
    arrays = (outputs[f"output_{index}"] for index in range(len(outputs)))
    for sample in accepted:
        try:
            compare(sample, [next(arrays) for result in sample.results if result is not None])
            right.append(sample)
        except AssertionError as error:
            complaints.append(f"{sample}: {error}")
    return right, complaints
