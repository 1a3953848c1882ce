"""What eager PyTorch says that a generated graph should give, and how surely."""

import contextlib
import math
from dataclasses import replace

import numpy as np
import torch
from harness import to_array
from sweep.samples import REFUSALS, in_doubles

from .steps import Body, mapped

# Rounding often tips a few comparisons, which must not hide a fault. It may explain this many
# times as many elements as it is seen to change.
TIPPING_MARGIN = 20
LARGEST_HALF = torch.finfo(torch.float16).max


def count_wrong(actual, expected, tolerance):
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return math.inf
    if np.array_equal(actual, expected):
        return 0
    if expected.dtype.kind != "f":
        return np.count_nonzero(actual != expected)
    slack = tolerance * np.abs(expected[np.isfinite(expected)]).max(initial=1).item()
    return np.count_nonzero(~np.isclose(actual, expected, rtol=0, atol=slack, equal_nan=True))


def widened(graph):
    """The graph in float64, in which long sums gather little error."""

    def wide_steps(steps):
        return tuple(
            replace(step, arguments=mapped(Body, wide_body, in_doubles(step.arguments)))
            for step in steps
        )

    def wide_body(body):
        return replace(body, steps=wide_steps(body.steps))

    tensors = {"inputs": in_doubles(graph.inputs), "weights": in_doubles(graph.weights)}
    return replace(graph, steps=wide_steps(graph.steps), **tensors)


def can_be_disturbed(value):
    return torch.is_tensor(value) and value.is_floating_point() and 0 not in value.stride()


def error_of(tensor, has_halves):
    return max(2 * torch.finfo(tensor.dtype).eps, 2e-3 if has_halves else 2e-6)


def rounding_errors(has_halves, floor):
    """Changes each tensor that it is given, as if every element were larger by `floor`."""
    generator = torch.Generator().manual_seed(0)

    def disturb(tensor):
        if can_be_disturbed(tensor):
            noise = torch.randn(tensor.shape, generator=generator).double()
            noise *= error_of(tensor, has_halves)
            tensor.copy_(tensor + noise * (tensor.nan_to_num(0, 0, 0).abs() + floor))
            # Stored as halves, values that were only close become equal.
            if has_halves:
                tensor.copy_(torch.where(tensor.abs() < LARGEST_HALF, tensor.half(), tensor))

    return disturb


def cancellation(has_halves):
    """Makes zero what rounding cannot tell from it, as where the terms of a sum cancel."""

    def disturb(tensor):
        if can_be_disturbed(tensor) and tensor.numel():
            largest = tensor.nan_to_num(0, 0, 0).abs().max().clamp(min=1)
            tensor.masked_fill_(tensor.abs() < largest * error_of(tensor, has_halves) / 4, 0)

    return disturb


class Oracle:
    """One call of an entry point, made after those of the `earlier` oracles.

    Where a method takes `has_halves`, that says whether the program stores float32 as halves.
    """

    def __init__(self, entry_point, graph, sizes, earlier, weights):
        self.entry_point, self.graph, self.sizes = entry_point, graph, sizes
        self.first_state, self.history = weights, [*earlier, self]
        self.state = earlier[-1].next_state if earlier else weights
        self.call = graph.call_at(sizes)
        self.values = graph.evaluate(sizes, self.state)
        self.next_state = self.state | {name: self.values[name] for name in graph.weights}
        self.expected = self.results_in(self.values)
        self.open_values = graph.open_values()
        self.open_outputs = {
            f"output_{index}"
            for index, name in enumerate(graph.outputs)
            if name in self.open_values
        }
        self.tensors = [
            x
            for name, x in self.values.items()
            if torch.is_tensor(x) and name not in self.open_values
        ]

    def tolerance(self, has_halves):
        dtypes = {x.dtype for oracle in self.history for x in oracle.tensors}
        if torch.bfloat16 in dtypes:
            return 1e-1
        return 2e-2 if has_halves or torch.float16 in dtypes else 1e-3

    def structure(self):
        """What a graph cannot change from one call to the next."""
        return {
            name: (x.dtype, x.dim()) if torch.is_tensor(x) else type(x)
            for name, x in self.values.items()
        }

    def results_in(self, values):
        """Under the names that `pumice run` gives them."""
        names = {f"output_{index}": name for index, name in enumerate(self.graph.outputs)}
        names |= {f"mutated_inputs_{index}": name for index, name in enumerate(self.graph.inputs)}
        return {key: to_array(values[name]) for key, name in names.items()}

    def differences(self, results, tolerance, expected=None):
        """How many elements are wrong, for each result that has any.

        An input that `results` leaves out is one that the call did not change.
        """
        unchanged = {f"mutated_inputs_{index}": to_array(x) for index, x in enumerate(self.call)}
        results, counts = unchanged | results, {}
        for name, wanted in (expected or self.expected).items():
            if name not in results:
                counts[name] = math.inf
            elif name in self.open_outputs:
                counts[name] = count_wrong(np.zeros_like(results[name]), np.zeros_like(wanted), 0)
            else:
                counts[name] = count_wrong(results[name], wanted, tolerance)
        return {name: count for name, count in counts.items() if count}

    def replayed(self, is_wide=False, disturb=None):
        """The values of this call, after the earlier ones."""
        state = in_doubles(self.first_state) if is_wide else self.first_state
        for oracle in self.history:
            graph = widened(oracle.graph) if is_wide else oracle.graph
            values = graph.evaluate(oracle.sizes, state, disturb)
            state = state | {name: values[name] for name in graph.weights}
        return values

    def faults_in(self, results, has_halves):
        """Long sums round in PyTorch too, so with large tensors its answer in float64 counts."""
        tolerance = self.tolerance(has_halves)
        wrong = self.differences(results, tolerance)
        if not wrong or not (self.graph.elements or self.graph.is_large):
            return wrong
        try:
            wide = self.results_in(self.replayed(is_wide=True))
        except REFUSALS:
            return wrong
        exact = {name: x.astype(self.expected[name].dtype) for name, x in wide.items()}
        still_wrong = self.differences(results, tolerance, exact)
        return {name: min(n, still_wrong[name]) for name, n in wrong.items() if name in still_wrong}

    def may_overflow(self):
        floats = (x for x in self.tensors if x.is_floating_point())
        return any((x.nan_to_num(0, 0, 0).abs() > 6e4).any() for x in floats)

    def is_kept_by(self, exported):
        """Whether PyTorch's own run of the export gives eager PyTorch's answer and state."""
        exported.load_state_dict(self.state, strict=False)
        inputs, tolerance = self.graph.call_at(self.sizes), self.tolerance(False)
        values = dict(zip(self.graph.outputs, exported(*inputs), strict=True))
        values |= zip(self.graph.inputs, inputs, strict=False)
        state = exported.state_dict()
        return not self.differences(self.results_in(values), tolerance) and not any(
            count_wrong(to_array(state[name]), to_array(x), tolerance)
            for name, x in self.next_state.items()
            if name in state
        )

    def is_lost_by(self, program):
        """Whether the outputs of a decomposed graph, which is all that an archive holds, differ.

        PyTorch's own run may still be right by chance, through a view of what it then overwrites.
        """
        inputs, state = iter(self.graph.call_at(self.sizes)), program.constants | self.state
        signature = program.graph_signature
        results = program.graph_module(
            *(
                state[spec.target].clone() if spec.target else next(inputs)
                for spec in signature.input_specs
            )
        )
        outputs = results[len(results) - len(self.graph.outputs) :]
        found = {f"output_{index}": to_array(x) for index, x in enumerate(outputs)}
        return bool(self.differences(self.expected | found, self.tolerance(False)))

    def is_unstable(self, wrong, has_halves):
        """Whether errors of rounding alone would change PyTorch's own answer, as in `wrong`."""
        for disturb in [rounding_errors(has_halves, floor=0.1)] * 12 + [cancellation(has_halves)]:
            try:
                results = self.results_in(self.replayed(disturb=disturb))
            except REFUSALS:
                return True
            moved = self.differences(results, self.tolerance(has_halves) / 2)
            wrong = {x: n for x, n in wrong.items() if n > TIPPING_MARGIN * moved.get(x, 0)}
            if not wrong:
                return True
        return False

    def shapes_met(self, disturb):
        """In the order of computing them, as far as PyTorch gets."""
        shapes = []

        def note(value):
            shapes.append(getattr(value, "shape", None))
            disturb(value)

        with contextlib.suppress(*REFUSALS):
            self.replayed(disturb=note)
        return shapes

    def has_unstable_shapes(self, has_halves):
        """Whether rounding alone changes a size that depends on data. Zeros stay exact."""
        disturb, exact = rounding_errors(has_halves, floor=0), self.shapes_met(lambda _: None)
        tries = (self.shapes_met(disturb) for _ in range(12))
        return any(shapes != exact[: len(shapes)] for shapes in tries)
