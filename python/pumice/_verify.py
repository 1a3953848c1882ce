"""Comparing a program with PyTorch. The `pumice verify` command does the measuring."""

import copy
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from . import _command
from ._lower import Options, Source
from ._program import Program
from ._smallest import shrunk_to_one
from ._values import to_numpy

if TYPE_CHECKING:
    from torch.export import ExportedProgram
    from torch.nn import Module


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
    remark: str = ""

    def __str__(self) -> str:
        figures = f"error {self.error:.1e}, cosine {self.cosine:.6f}"
        verdict = ("" if self.passed else "  DIFFERS") + (self.remark and f" ({self.remark})")
        return f"call {self.call}, {self.name}: {figures}{verdict}"


@dataclass(frozen=True, repr=False)
class Verification:
    """True if every output of every call matches."""

    comparisons: list[Comparison]
    diagnosis: str
    """After a difference, what `pumice verify` says of its cause."""
    reference: str = "the exported module"
    """What gave the expected results: that, or "the original module"."""
    notes: list[str] = field(default_factory=list)
    """Which calls were added, and what is refused."""

    @property
    def passed(self) -> bool:
        return all(comparison.passed for comparison in self.comparisons)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        verdict = f"{'Matches' if self.passed else 'Differs from'} PyTorch, on {self.reference}."
        return "\n".join(
            [*map(str, self.comparisons), *self.notes, verdict, self.diagnosis]
        ).strip()


def _copied(call: Call) -> Call:
    import torch
    from torch.utils._pytree import tree_map_only

    args, kwargs = tree_map_only(
        (torch.Tensor, np.ndarray),
        lambda value: torch.as_tensor(value).detach().clone(),
        (call.args, call.kwargs),
    )
    return Call(*args, **kwargs)


class _Recorder:
    """Makes calls in PyTorch, and saves them with their results for the command."""

    def __init__(self, source: Source, program: Program, module: "Module") -> None:
        self.source, self.program, self.module = source, program, module
        self.arguments: list[object] = []
        self.count = 0
        self.faults: list[Comparison] = []

    def leaves_of(self, call: Call) -> list[Any]:
        return self.program._load().bind(call.args, call.kwargs)

    def record(self, call: Call) -> None:
        import torch
        from torch.utils._pytree import tree_leaves

        after = _copied(call)
        with torch.no_grad():
            results = tree_leaves(self.module(*after.args, **after.kwargs))
        names = [port.name for port in self.program.outputs]
        returned = sum(name.startswith("output_") for name in names)
        if len(results) != returned:
            self._fault("the results", f"PyTorch gives {len(results)}, not {returned}")
        expected = {f"output_{index}": leaf for index, leaf in enumerate(results[:returned])}
        inputs = {}
        pairs = zip(self.leaves_of(call), self.leaves_of(after), strict=True)
        for port, (old, new) in zip(self.program.inputs, pairs, strict=True):
            inputs[port.name] = old
            if f"mutated_{port.name}" in names:
                expected[f"mutated_{port.name}"] = new
            elif torch.is_tensor(new) and to_numpy(old).tobytes() != to_numpy(new).tobytes():
                self._fault(port.name, "PyTorch changes this input, and the program does not")
        self.arguments += [self._save("call", inputs), "--expected", self._save("torch", expected)]
        self.count += 1

    def _fault(self, name: str, remark: str) -> None:
        self.faults.append(Comparison(self.count, name, math.inf, 0.0, False, remark))

    def _save(self, kind: str, values: dict[str, Any]) -> object:
        path = self.source.scratch / f"{kind}{self.count}.npz"
        arrays: dict[str, Any] = {name: to_numpy(x) for name, x in values.items() if x is not None}
        np.savez(path, **arrays)
        return path

    def record_sizes_of_one(self, exported: "ExportedProgram", like: Call) -> Iterator[str]:
        """Says of each call whether it was added."""
        from torch.utils._pytree import tree_unflatten

        for leaves in shrunk_to_one(exported, self.leaves_of(_copied(like))):
            args, kwargs = tree_unflatten(leaves, exported.call_spec.in_spec)
            call = Call(*args, **kwargs)
            shapes = ", ".join(str(list(x.shape)) for x in leaves if hasattr(x, "shape"))
            buffers = {name: x.clone() for name, x in self.module.named_buffers()}
            try:
                trial = _copied(call)
                self.program.fork()(*trial.args, **trial.kwargs)
                self.record(call)
                yield f"Call {self.count - 1} tries a size of 1: {shapes}."
            except Exception as error:  # Either side may refuse, and the module in any way.
                self.module.load_state_dict(buffers, strict=False)
                yield f"A size of 1 is refused, at {shapes}: {error}"


def _comparisons(report: dict[str, Any], has_limit: bool) -> Iterator[Comparison]:
    def comparison(found: dict[str, Any], against: str = "") -> Comparison:
        error = found["max_error"] / (found["max_magnitude"] or 1)
        error = math.inf if found["share"] is None else error
        remark = found["mismatch"] or found["excuse"]
        name = found["name"] + against
        return Comparison(index, name, error, found["cosine"], found["agrees"], remark)

    for index, call in enumerate(report["calls"]):
        if call["failure"]:
            yield Comparison(index, "the call", math.inf, 0.0, False, call["failure"])
        if call["quantization"]:
            for cost in call["quantization"]:
                is_small = cost["share"] is not None and cost["share"] <= report["tolerance"]
                yield comparison(cost | {"agrees": cost["agrees"] and (has_limit or is_small)})
            unlike = (found for found in call["expected"] if not found["agrees"])
            yield from (comparison(found, " before quantizing") for found in unlike)
        else:
            yield from map(comparison, call["expected"])
        place = "" if call["expected"] else f", at {call['name']}"
        unlike = (found for found in call["outputs"] if not found["agrees"])
        yield from (comparison(found, f" against the CPU{place}") for found in unlike)


def verify(
    model: "ExportedProgram",
    *calls: Call | Sequence[Any],
    reference: "Module | None" = None,
    tolerance: float | None = None,
    max_quantization_error: float | None = None,
    **options: Unpack[Options],
) -> Verification:
    """Lowers `model`, and compares its answers with PyTorch's. State carries over.

    They come from a copy of `reference`, the module that was exported, which is also tried at
    sizes of 1. Without it they come from the export, which hides what exporting lost.

    A call is a tuple of arguments or a `Call`; the default is the export's example. A real output
    may differ by `tolerance` times its largest value: by default 1e-4, or 1e-2 where it is
    computed in halves. Quantizing may cost `max_quantization_error`, by default the same.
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
    module = copy.deepcopy(model.module() if reference is None else reference)
    recorder = _Recorder(source, source.lower(), module)
    for call in given:
        recorder.record(call)
    notes = [] if reference is None else list(recorder.record_sizes_of_one(model, given[0]))

    limits = {"--tolerance": tolerance, "--max-quantization-error": max_quantization_error}
    flags = [f"{flag}={share}" for flag, share in limits.items() if share is not None]
    done = source.command("verify", *recorder.arguments, "--json", *flags)
    if not done.stdout:
        raise _command.error_of(done)
    report = json.loads(done.stdout)
    comparisons = [*_comparisons(report, max_quantization_error is not None), *recorder.faults]
    if report["guards"]:
        notes.append(report["guards"].strip())
    is_told = not report["passed"] or (options.get("quantize") and not recorder.faults)
    has_failed = not all(comparison.passed for comparison in comparisons)
    diagnosis = f"{report['diagnosis']}{report['conclusion']}" if has_failed and is_told else ""
    used = "the exported module" if reference is None else "the original module"
    return Verification(comparisons, diagnosis.strip(), used, notes)
