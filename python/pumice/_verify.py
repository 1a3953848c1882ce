"""Comparing a program with eager PyTorch."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from ._lower import Options, Source
from ._program import Program
from ._values import to_numpy

if TYPE_CHECKING:
    from torch.export import ExportedProgram

# The default tolerance follows the coarsest format that the result passes through.
TOLERANCES = {"float16": 1e-2, "bfloat16": 5e-2}
FLOAT32_TOLERANCE = 1e-4
ABSOLUTE_SLACK = 1e-6


class Call:
    """The arguments of one call, for a model that takes keywords."""

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        self.args = args
        self.kwargs = kwargs


@dataclass(frozen=True)
class Comparison:
    """One output of one call."""

    call: int
    name: str
    error: float
    """The largest difference, as a share of PyTorch's largest finite value."""
    cosine: float
    passed: bool

    def __str__(self) -> str:
        figures = f"error {self.error:.1e}, cosine {self.cosine:.6f}"
        return f"call {self.call}, {self.name}: {figures}{'' if self.passed else '  DIFFERS'}"


@dataclass(frozen=True, repr=False)
class Verification:
    """True if every output of every call matches."""

    comparisons: list[Comparison]
    diagnosis: str
    """After a difference, what `pumice verify` says of the first kernel that diverges."""

    @property
    def passed(self) -> bool:
        return all(comparison.passed for comparison in self.comparisons)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        verdict = "Matches PyTorch." if self.passed else "Differs from PyTorch."
        return "\n".join([*map(str, self.comparisons), verdict, self.diagnosis]).rstrip()


def _measure(
    actual: np.ndarray, expected: np.ndarray, tolerance: float
) -> tuple[float, float, bool]:
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return np.inf, 0.0, False
    is_real = expected.dtype.kind == "f"
    if np.array_equal(actual, expected, equal_nan=is_real):
        return 0.0, 1.0, True
    if expected.dtype.kind not in "biuf":
        return np.inf, 0.0, False
    finite = np.isfinite(expected) & np.isfinite(actual)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=is_real):
        return np.inf, 0.0, False
    got, wanted = actual[finite].astype(np.float64), expected[finite].astype(np.float64)
    scale, difference = np.abs(wanted).max(), np.abs(got - wanted).max()
    norms = np.linalg.norm(got) * np.linalg.norm(wanted)
    passed = is_real and difference <= tolerance * scale + ABSOLUTE_SLACK
    return float(difference / (scale or 1)), float(got @ wanted / (norms or 1)), bool(passed)


def _results(function: Any, call: Call) -> dict[str, Any]:
    """The outputs by name, then the arguments as the call leaves them."""
    import torch
    from torch.utils._pytree import tree_leaves, tree_map_only

    args, kwargs = tree_map_only(
        (torch.Tensor, np.ndarray),
        lambda value: torch.as_tensor(value).detach().clone(),
        (call.args, call.kwargs),
    )
    with torch.no_grad():
        outputs = tree_leaves(function(*args, **kwargs))
    named = {f"output_{index}": leaf for index, leaf in enumerate(outputs)}
    return named | {
        f"input_{index}": leaf for index, leaf in enumerate(tree_leaves((args, kwargs)))
    }


def _diagnose(source: Source, program: Program, calls: list[Call]) -> str:
    paths = [source.scratch / f"call{index}.npz" for index in range(len(calls))]
    for path, call in zip(paths, calls, strict=True):
        named = zip(program.inputs, program._load().bind(call.args, call.kwargs), strict=True)
        arrays: dict[str, Any] = {port.name: to_numpy(x) for port, x in named if x is not None}
        np.savez(path, **arrays)
    done = source.command("verify", *paths)
    return (done.stdout + done.stderr).strip()


def verify(
    model: "ExportedProgram",
    *calls: Call | Sequence[Any],
    tolerance: float | None = None,
    **options: Unpack[Options],
) -> Verification:
    """Lowers `model`, and compares its answers with eager PyTorch's. State carries over.

    A call is a tuple of arguments or a `Call`; the default is the export's example. A real output
    may differ by `tolerance` times its largest value: by default 1e-4, or 1e-2 where it is
    computed in halves. Other outputs must be equal.
    """
    if not hasattr(model, "module"):
        raise TypeError("verify needs the result of torch.export.export, to run it in PyTorch")
    if not all(isinstance(call, Call | tuple | list) for call in calls):
        raise TypeError("each call must be a tuple of arguments or a pumice.Call")
    given = [call if isinstance(call, Call) else Call(*call) for call in calls]
    if not given and not model.example_inputs:
        raise TypeError("the export holds no example, so give verify a call")
    given = given or [Call(*model.example_inputs[0], **model.example_inputs[1])]

    source = Source(model, options)
    program, reference = source.lower(), copy.deepcopy(model.module())
    least = TOLERANCES["float16"] if options.get("precision") == "fp16" else FLOAT32_TOLERANCE
    comparisons = []
    for index, call in enumerate(given):
        actual = _results(program, call)
        for name, expected in _results(reference, call).items():
            dtype = str(getattr(expected, "dtype", "")).removeprefix("torch.")
            allowed = max(least, TOLERANCES.get(dtype, 0)) if tolerance is None else tolerance
            error, cosine, passed = _measure(to_numpy(actual[name]), to_numpy(expected), allowed)
            if name.startswith("output") or not passed:
                comparisons.append(Comparison(index, name, error, cosine, passed))
    matches = all(comparison.passed for comparison in comparisons)
    return Verification(comparisons, "" if matches else _diagnose(source, program, given))
