"""Calls of registered operators that PyTorch accepts, with its results."""

import contextlib
import copy
import functools
import importlib.util
import json
import random
import re
import resource
import subprocess
from dataclasses import dataclass
from pathlib import Path

import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils import _pytree as pytree

from . import family_recipes  # noqa: F401
from .draw import DTYPES, Draw
from .layers import layer_for
from .real_sizes import FEWEST_ELEMENTS, MOST_ELEMENTS, draw_elements, move_for, real_shape
from .recipes import recipe_for

REFUSALS = (RuntimeError, IndexError, ValueError, TypeError, AssertionError, ZeroDivisionError)
# Each is a kernel for the driver to compile.
MOST_RESULTS = 130
# Importing these defines their operators. torchao is swept only where it is installed.
LIBRARIES = {
    "quantized_decomposed": "torch.ao.quantization.fx._decomposed",
    "torchao": "torchao.quantization.quant_primitives",
    "torchvision": "torchvision",
    "transformers": "transformers.integrations.moe",
}


@dataclass(frozen=True)
class Operator:
    name: str
    schema: str
    ranks: range
    static_arguments: frozenset

    @functools.cached_property
    def overload(self):
        namespace, *path = self.name.split(".")
        if namespace in LIBRARIES:
            importlib.import_module(LIBRARIES[namespace])
        return functools.reduce(
            getattr, ["aten" if self.is_complex else namespace, *path], torch.ops
        )

    @property
    def is_complex(self):
        """It is an ATen operator whose complex tensors are pairs of real ones."""
        return self.name.startswith("complex.")


@dataclass(eq=False)
class Sample:
    operator: Operator
    arguments: dict
    results: list
    symbolic: bool = False

    def __str__(self):
        def brief(tensor):
            return f"{DTYPES[tensor.dtype]}{list(tensor.shape)}"

        arguments = pytree.tree_map_only(torch.Tensor, brief, self.arguments)
        return f"{self.operator.name} {arguments}{' (symbolic)' * self.symbolic}"


@functools.cache
def registry():
    """What `pumice ops` lists. `ranks` are those from 0 to 6 that the first argument may have."""
    listing = subprocess.run(["pumice", "ops", "--format", "json"], capture_output=True, check=True)
    operators = []
    for entry in json.loads(listing.stdout):
        if entry["name"].startswith("torchao.") and not importlib.util.find_spec("torchao"):
            continue
        first = entry["schema"].split("(", 1)[1].replace(")", ",").split(",")[0].split(" ")[-1]
        ranks = range(7)
        for rule in entry["constraints"]:
            if rule.get("argument") == first and "lowest_rank" in rule:
                ranks = range(rule["lowest_rank"], min(rule.get("highest_rank", 6), 6) + 1)
        static = frozenset(rule["argument"] for rule in entry["constraints"] if "static" in rule)
        operators.append(Operator(entry["name"], entry["schema"], ranks, static))
    return operators


def is_in_pytorch(op):
    """An older release lacks some of the registry's operators."""
    return getattr(op, "overload", None) is not None


@contextlib.contextmanager
def little_memory(elements=0):
    """A guessed call may ask for gigabytes. Within this, PyTorch refuses it at once.

    There is room for some dozens of tensors of `elements`.
    """
    before = resource.getrlimit(resource.RLIMIT_DATA)
    used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (used + 2**27 + 200 * elements, before[1]))
    try:
        yield
    except MemoryError as error:
        raise ValueError("the call needs too much memory") from error
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def in_doubles(tree):
    """Its floating tensors and dtypes as float64, in which long sums gather little error."""

    def widened(leaf):
        if isinstance(leaf, torch.Tensor) and leaf.is_floating_point():
            return leaf.double()
        return torch.float64 if isinstance(leaf, torch.dtype) and leaf.is_floating_point else leaf

    return pytree.tree_map(widened, tree)


def arguments_around(op, draw, is_real):
    """Arguments whose first tensor has the shape of the draw, if the operator allows."""
    recipe = (is_real and move_for(op.name)) or layer_for(op.name) or recipe_for(op.name)
    return draw_arguments(op, draw, recipe)


def call(overload, arguments):
    schema = overload._schema
    arguments = copy.copy(arguments)
    # `self` cannot be passed by name.
    leading = [
        arguments.pop(a.name)
        for a in schema.arguments
        if not a.has_default_value() and not a.kwarg_only
    ]
    return overload(*leading, **arguments)


def complex_arguments(operator):
    return re.findall(r"Tensor\[\] (\w+)", operator.schema) if operator.is_complex else []


def draw_arguments(operator, draw, recipe):
    """A complex tensor is a list of its two parts, or of one where the operator takes reals."""
    arguments = draw.arguments(operator.overload._schema, recipe(draw))
    for name in complex_arguments(operator):
        arguments[name] = [arguments[name]]
        if not re.search(r"_(rfft|ihfft)", operator.name):
            arguments[name].append(draw.tensor(arguments[name][0].shape))
    return arguments


def results_of(operator, arguments):
    """As a flat list, with a complex result in two parts."""
    if not operator.is_complex:
        return pytree.tree_leaves(call(operator.overload, arguments))
    joined = {
        name: torch.complex(*arguments[name]) if len(arguments[name]) == 2 else arguments[name][0]
        for name in complex_arguments(operator)
    }
    result = call(operator.overload, arguments | joined)
    if result.is_complex() != operator.schema.endswith("(Tensor, Tensor)"):
        raise ValueError("another operator serves this call")
    result = result.resolve_conj()
    parts = [result.real, result.imag] if result.is_complex() else [result]
    return [part.clone(memory_format=torch.contiguous_format) for part in parts]


def can_be_exported(sample):
    """PyTorch runs some calls that it refuses to trace, or traces with other dtypes or shapes."""
    if sample.operator.is_complex:
        return True
    mode = FakeTensorMode(shape_env=ShapeEnv())
    try:
        with mode:
            arguments = pytree.tree_map_only(
                torch.Tensor,
                functools.partial(mode.from_tensor, static_shapes=True),
                sample.arguments,
            )
            traced = pytree.tree_leaves(call(sample.operator.overload, arguments))
    except REFUSALS:
        return False
    return all(
        fake.dtype == real.dtype
        and all(
            not isinstance(a, int) or a == b for a, b in zip(fake.shape, real.shape, strict=False)
        )
        for fake, real in zip(traced, sample.results, strict=False)
        if isinstance(real, torch.Tensor)
    )


def is_plain(value, most=20_000):
    return not isinstance(value, torch.Tensor) or (value.dtype in DTYPES and value.numel() < most)


def find_sample(operator, dtype, rank, seed, attempts):
    """The first draw that PyTorch accepts, if any."""
    for attempt in range(attempts):
        draw = Draw(operator.name, dtype, rank, (seed, attempt))
        if torch.Tag.pointwise in operator.overload.tags and not operator.is_complex:
            draw.special_share = 0.4
        try:
            arguments = draw_arguments(operator, draw, recipe_for(operator.name))
            results = results_of(operator, arguments)
        except NotImplementedError:
            if attempt > 2:
                return None
        except REFUSALS:
            pass
        else:
            if all(map(is_plain, results)):
                return Sample(operator, arguments, results)
    return None


def find_real_sample(operator, seed, attempts):
    """The first draw of a real size that PyTorch accepts, if any."""
    for attempt in range(attempts):
        chance = random.Random(f"{operator.name} {seed} {attempt}")
        dtype = chance.choice([torch.float32] * 8 + list(DTYPES))
        rank = chance.choice([rank for rank in operator.ranks if rank] or [0])
        draw = Draw(operator.name, dtype, rank, (seed, attempt))
        elements = draw_elements(chance)
        draw.shape = real_shape(chance, rank, elements)
        try:
            with little_memory(elements):
                arguments = arguments_around(operator, draw, is_real=True)
                results = results_of(operator, arguments)
        except REFUSALS:
            continue
        tensors = [x for x in pytree.tree_leaves([arguments, results]) if torch.is_tensor(x)]
        is_real = any(x.numel() >= FEWEST_ELEMENTS for x in tensors)
        is_bearable = all(is_plain(x, 2 * MOST_ELEMENTS) for x in tensors)
        if is_real and is_bearable and len(results) <= MOST_RESULTS:
            return Sample(operator, arguments, results)
    return None
