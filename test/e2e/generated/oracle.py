"""What eager PyTorch says that a generated graph should give, and how surely."""

import math
from itertools import starmap

import numpy as np
import torch
from harness import to_array
from sweep.samples import REFUSALS

HALVES = (torch.float16, torch.bfloat16)
# At a real size rounding always tips a few comparisons, which must not hide a fault. It may explain
# this many times as many elements as it is seen to change.
TIPPING_MARGIN = 20


def count_wrong(actual, expected, tolerance):
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return math.inf
    if np.array_equal(actual, expected):
        return 0
    if expected.dtype.kind != "f":
        return np.count_nonzero(actual != expected)
    slack = tolerance * np.abs(expected[np.isfinite(expected)]).max(initial=1).item()
    return np.count_nonzero(~np.isclose(actual, expected, rtol=0, atol=slack, equal_nan=True))


class Oracle:
    """One call, made after the calls of the `earlier` oracles."""

    def __init__(self, graph, sizes, earlier, stores_halves):
        self.graph, self.sizes, self.stores_halves = graph, sizes, stores_halves
        self.history = [*(oracle.sizes for oracle in earlier), sizes]
        self.state = earlier[-1].next_state if earlier else graph.weights
        self.call = graph.call_at(sizes)
        self.values = graph.evaluate(sizes, self.state)
        self.next_state = {name: self.values[name] for name in graph.weights}
        self.expected = self.results_in(self.values)
        dtypes = {value.dtype for value in self.values.values()}
        self.tolerance = 1e-3
        if stores_halves or dtypes & set(HALVES):
            self.tolerance = 1e-1 if torch.bfloat16 in dtypes else 2e-2

    def results_in(self, values):
        """Under the names that `pumice run` gives them."""
        names = {f"output_{index}": name for index, name in enumerate(self.graph.outputs)}
        names |= {f"mutated_inputs_{index}": name for index, name in enumerate(self.graph.inputs)}
        return {key: to_array(values[name]) for key, name in names.items()}

    def differences(self, results, strictness=1, expected=None):
        """How many elements are wrong, for each result that has any.

        An input that `results` leaves out is one that the call did not change.
        """
        unchanged = {f"mutated_inputs_{index}": to_array(x) for index, x in enumerate(self.call)}
        results = unchanged | results
        counts = {
            name: count_wrong(results[name], wanted, self.tolerance / strictness)
            if name in results
            else math.inf
            for name, wanted in (expected or self.expected).items()
        }
        return {name: count for name, count in counts.items() if count}

    def replayed(self, graph, disturb=None):
        """The values of this call, after the earlier ones."""
        state = graph.weights
        for sizes in self.history:
            values = graph.evaluate(sizes, state, disturb)
            state = {name: values[name] for name in state}
        return values

    def faults_in(self, results):
        """Long sums round in PyTorch too, so at real sizes its answer in float64 also counts."""
        wrong = self.differences(results)
        if not wrong or not self.graph.elements:
            return wrong
        try:
            values = self.replayed(self.graph.in_doubles())
        except REFUSALS:
            return wrong
        exact = self.results_in({name: x.to(self.values[name].dtype) for name, x in values.items()})
        still_wrong = self.differences(results, expected=exact)
        return {name: min(n, still_wrong[name]) for name, n in wrong.items() if name in still_wrong}

    def may_overflow(self):
        floats = (x for x in self.values.values() if x.is_floating_point())
        return self.stores_halves and any((x.nan_to_num(0, 0, 0).abs() > 6e4).any() for x in floats)

    def is_kept_by(self, exported):
        """Whether PyTorch's own run of the export gives eager PyTorch's answer and state."""
        exported.load_state_dict(self.state, strict=False)
        inputs = self.graph.call_at(self.sizes)
        values = dict(zip(self.graph.outputs, exported(*inputs), strict=True))
        values |= zip(self.graph.inputs, inputs, strict=True)
        state = exported.state_dict()
        return not self.differences(self.results_in(values)) and not any(
            count_wrong(to_array(state[name]), to_array(x), self.tolerance)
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
        return bool(self.differences(self.expected | found))

    def is_unstable(self, wrong):
        """Whether errors of rounding alone would change PyTorch's own answer, as in `wrong`."""
        generator = torch.Generator().manual_seed(0)

        def disturb(tensor):
            if tensor.is_floating_point() and 0 not in tensor.stride():
                least = 2e-3 if self.stores_halves else 2e-6
                noise = torch.randn(tensor.shape, generator=generator).double()
                noise *= max(2 * torch.finfo(tensor.dtype).eps, least)
                tensor.copy_(tensor + noise * (tensor.nan_to_num(0, 0, 0).abs() + 0.1))

        for _ in range(12):
            try:
                moved = self.differences(self.results_in(self.replayed(self.graph, disturb)), 2)
            except REFUSALS:
                return True
            wrong = {
                name: n for name, n in wrong.items() if n > TIPPING_MARGIN * moved.get(name, 0)
            }
            if not wrong or (moved and not self.graph.elements):
                return True
        return False


def is_misrecorded(exported, call):
    """Whether tracing gave some node another dtype, rank or size than running it gives."""

    def differs(recorded, real):
        return (
            isinstance(real, torch.Tensor)
            and isinstance(recorded, torch.Tensor)
            and (
                (recorded.dtype, recorded.dim()) != (real.dtype, real.dim())
                or any(
                    type(a) is int and a != b
                    for a, b in zip(recorded.shape, real.shape, strict=True)
                )
            )
        )

    def has_misrecorded_body(node):
        arguments = torch.fx.node.map_arg(node.args, interpreter.env.get)
        bodies = [x for x in arguments if isinstance(x, torch.fx.GraphModule)]
        operands = [x for group in arguments if isinstance(group, tuple | list) for x in group]
        return any(is_misrecorded(body, operands) for body in bodies)

    interpreter = torch.fx.Interpreter(exported, garbage_collect_values=False)
    interpreter.run(*(x.clone() if isinstance(x, torch.Tensor) else x for x in call))
    return any(
        differs(node.meta.get("val"), real) or has_misrecorded_body(node)
        for node, real in interpreter.env.items()
    )


def oracles_for(graph, exported, calls, stores_halves):
    """One for each call that the export admits, and on which it keeps eager PyTorch's answer."""
    oracles = []
    for sizes in calls:
        try:
            oracle = Oracle(graph, sizes, oracles, stores_halves)
            if all(starmap(graph.is_tame, oracle.values.items())) and oracle.is_kept_by(exported):
                oracles.append(oracle)
        except (*REFUSALS, KeyError):
            continue
    return oracles
