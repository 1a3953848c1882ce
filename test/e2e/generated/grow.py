"""Grows a graph one operator at a time, keeping the steps that PyTorch accepts."""

import functools
import math
import random
from dataclasses import replace

import torch
from sweep.draw import DTYPES, POSITIONS, Draw
from sweep.layers import WIDTHS
from sweep.open_results import depends_on_ties, is_open
from sweep.real_sizes import draw_elements, real_shape
from sweep.samples import MOST_RESULTS, REFUSALS, arguments_around, little_memory

from .graph import SYMBOL_OF, TRACED, Graph
from .operators import (
    CHAINED,
    UNCHECKED,
    between_views,
    in_place_form,
    named,
    operator_groups,
    operators,
)
from .steps import Ref, Step, mapped
from .weights import MATRICES

SIZES = [1, 1, 2, 3, 3, 4, 4, 5, 5, 8, TRACED["n"], TRACED["n"], *SYMBOL_OF]
RARE_SIZES = [0, 15, 16, 17, 31, 33, 63, 65, 129]
LARGE_SIZES = [255, 256, 257, 516, 1000, 1025, 4100, 20_001]
DEPTHS = [32, 40, 64, 97, 128, 200, 256]
# Each step must also work in this call, so that a graph has more than one.
PROBE = {"n": 9, "m": 6, "k": 6}
# The text form spells a weight out.
LARGEST_WEIGHT = 40_000
ATTEMPTS_AT_FEATURED = 3000


class Grower(random.Random):
    """With `featured`, the graph is of a kind that can hold that operator."""

    def __init__(self, seed, has_real_sizes=False, is_exported=False, featured=None):
        super().__init__(seed)
        is_static = featured and UNCHECKED.match(featured.name)
        mood = "plain" if featured else self.choice(["plain", "plain", "wild", "loud"])
        self.graph = Graph(
            is_dynamic=self.random() < (0.8 if is_exported else 0.5) and not is_static,
            takes_integer=self.random() < 0.25 and not is_static,
            is_large=self.random() < 0.15,
            is_wild=mood == "wild",
            is_loud=mood == "loud",
            elements=draw_elements(self) if has_real_sizes else 0,
        )
        self.varies = self.graph.is_dynamic or self.graph.takes_integer
        # The text form has no strides for a value whose shape varies.
        self.knows_strides = is_exported or not self.varies
        self.runs = [(sizes, {}) for sizes in [TRACED, PROBE][: 1 + self.varies]]
        # The tensors and the integers that a step may read.
        self.values, self.numbers = {}, {"k": TRACED["k"]} if self.graph.takes_integer else {}
        self.groups = operator_groups(self.graph.is_wild, self.graph.is_loud)
        # Each graph has leanings of its own, so that rare features meet more often.
        self.group_weights = [self.choice([0.2, 1, 1, 4]) for _ in self.groups]
        self.in_place_share = self.choice([0, 0.1, 0.2, 0.7])
        self.reuses_inputs = self.random() < 0.5
        self.special_share = self.choice([0.01, 0.1]) * self.graph.is_wild
        self.magnitude = self.choice([100, 3000, 15_000, 25_000]) if self.graph.is_loud else 2
        self.matrix_share = self.choice([0] * 6 + [0.4]) * (not self.graph.is_wild)
        self.chain_share = self.choice([0, 0, 0.3, 0.7, 0.9]) if has_real_sizes else 0

    def next_operator(self):
        if self.random() < self.matrix_share:
            return self.choice(named(self.choice(list(MATRICES))))
        if self.random() > self.chain_share:
            return self.choice(*self.choices(self.groups, self.group_weights))
        if self.random() < 0.25 and not self.graph.is_wild:
            return self.choice(between_views())
        return self.choice(named(CHAINED[len(self.graph.steps) % 2]))

    def real_shape(self):
        """A dynamic graph is grown small, and reaches its real size in the call."""
        rank = self.choice([1, 2, 2, 3, 3, 4, 4, 5])
        if not self.graph.is_dynamic:
            return real_shape(self, rank, self.graph.elements)
        dynamic = self.sample(list(SYMBOL_OF), min(self.choice([1, 1, 2]), rank))
        shape = real_shape(self, rank - len(dynamic), self.choice([3, 16, 60, 250, 1000]))
        for size in dynamic:
            shape.insert(self.choice([0, len(shape), self.randint(0, len(shape))]), size)
        return shape

    def fresh_shape(self):
        if self.graph.elements:
            return self.real_shape()
        shape = [self.choice(SIZES) for _ in range(self.choice([0, 1, 2, 2, 3, 3, 4, 4, 5, 6]))]
        if shape and self.random() < 0.4:
            shape[self.randrange(len(shape))] = self.choice(RARE_SIZES)
        if 1 < len(shape) < 5 and self.random() < 0.4:
            shape[self.choice([1, -1])] = self.choice(WIDTHS)
        if self.matrix_share:
            shape = [*shape[:2], self.choice(DEPTHS)]
        if shape and self.graph.is_large and self.random() < 0.7:
            shape[self.randrange(len(shape))] = self.choice(LARGE_SIZES)
        return shape if math.prod(shape) < 300_000 else shape[:2]

    def fresh_draw(self, op, is_free):
        """Most steps start from a recent value. A free one is drawn as the sweep draws it."""
        name, dtype = None, self.choice([torch.float32] * 8 + list(DTYPES))
        if is_free:
            return name, Draw(op.name, dtype, self.choice(op.ranks), self.random())
        if self.values and (self.random() < 0.9 or self.chain_share):
            recent = 1 if self.chain_share > 0.5 else self.choice([1, 3, 100])
            name = self.choice(list(self.values)[-recent:])
            dtype, shape = self.values[name].dtype, list(self.values[name].shape)
        else:
            shape = self.fresh_shape()
        draw = Draw(op.name, dtype, len(shape), self.random())
        draw.shape, draw.special_share, draw.magnitude = shape, self.special_share, self.magnitude
        draw.dynamic_sizes = tuple(SYMBOL_OF) * self.graph.is_dynamic
        return name, draw

    def varied(self, number):
        """The same as traced, but perhaps following a size or another integer."""
        if isinstance(number, bool) or number == -1 or not math.isfinite(number):
            return number
        if self.graph.is_dynamic and isinstance(number, int) and number in SYMBOL_OF:
            return Ref(SYMBOL_OF[number])
        if self.numbers and self.random() < 0.3:
            name = self.choice(list(self.numbers))
            if self.numbers[name] + (shift := number - self.numbers[name]) == number:
                return Ref(name, shift)
        return number

    def extended(self, op, is_free):
        start, draw = self.fresh_draw(op, is_free)
        inputs, weights = dict(self.graph.inputs), dict(self.graph.weights)
        unused = [start] if start else []
        overload = in_place_form(op) if self.random() < self.in_place_share else op.overload
        writes_state = overload is not op.overload and (
            not self.knows_strides or self.random() < 0.2
        )

        def place(tensor, key):
            kind = tensor.dtype, tensor.shape
            alike = [name for name, x in self.values.items() if (x.dtype, x.shape) == kind]
            is_state = writes_state and key == "self"
            if key not in POSITIONS and not is_state and not is_free:
                if unused and start in alike:
                    return Ref(unused.pop())
                if alike and self.random() < 0.5:
                    return Ref(self.choice(alike))
            is_fixed = not self.graph.dynamic_axes(tensor) and tensor.numel() < LARGEST_WEIGHT
            if is_state and not is_fixed:
                raise ValueError("state has a fixed shape")
            is_weight = is_state or (
                inputs and is_fixed and self.random() < 0.5 + self.matrix_share
            )
            name = f"{'w' if is_weight else 'x'}{len(inputs) + len(weights)}"
            (weights if is_weight else inputs)[name] = tensor.contiguous()
            return Ref(name)

        arguments = arguments_around(op, draw, is_real=bool(self.graph.elements) and not is_free)
        if "stable" in arguments:
            arguments["stable"] = True
        if "sorted" in arguments:
            arguments["sorted"] = True
        open_results = tuple(
            position
            for position in range(4)
            if is_open(op, arguments, position) or depends_on_ties(op, arguments, position)
        )
        for key, value in arguments.items():
            if key not in op.static_arguments:
                value = mapped(int | float, self.varied, value)
            arguments[key] = mapped(torch.Tensor, functools.partial(place, key=key), value)
        if unused and self.random() < 0.9:
            raise ValueError("the step would not follow from the others")
        overload = op.overload if open_results else overload
        step = Step(f"v{len(self.graph.steps)}", arguments, overload, op, open_results)
        return replace(self.graph, inputs=inputs, weights=weights, steps=(*self.graph.steps, step))

    def evaluate(self, graph, sizes, known):
        """The new step runs alone, unless a failure could leave other values changed."""
        step = graph.steps[-1]
        if step.mutates:
            values = graph.evaluate(sizes)
        else:
            given = graph.inputs | graph.weights
            values = known | {x: graph.resized(given[x], sizes) for x in given if x not in known}
            values |= TRACED | {symbol: sizes[symbol] for symbol in graph.symbols()}
            values |= step.results(values, graph.require_admitted)
        if not graph.are_tame({name: x for name, x in values.items() if x is not known.get(name)}):
            raise ValueError("a value is out of bounds")
        return values

    def try_step(self, op, is_free=False, may_fix_sizes=False):
        if self.varies and UNCHECKED.match(op.name):
            return False
        runs = []
        try:
            with little_memory(self.graph.elements):
                graph = self.extended(op, is_free)
                for sizes, known in self.runs:
                    runs.append((sizes, self.evaluate(graph, sizes, known)))
        except (*REFUSALS, KeyError):
            if not (runs and may_fix_sizes):
                return False
        self.graph, self.runs = graph, runs
        values, closed = runs[0][1], graph.open_values()
        for name in [*self.values, *values]:
            if name in closed or name in TRACED or not ("_" in name or self.reuses_inputs):
                continue
            if torch.is_tensor(values[name]):
                self.values[name] = values[name]
            elif type(values[name]) is int and abs(values[name]) < MOST_RESULTS:
                self.numbers[name] = values[name]
        return True

    def feature(self, op):
        """Tries ever harder, and at last without regard to the other steps."""
        attempts = range(6 if self.graph.elements else ATTEMPTS_AT_FEATURED)
        return any(self.try_step(op, attempt > 11, attempt > 24) for attempt in attempts)


def featured_in(seed):
    """Seeds take the registry's operators in turn. Every fifth is left free to be wild or loud."""
    return operators()[(seed - seed // 5) % len(operators())] if seed % 5 != 4 else None


def grow(seed, has_real_sizes, is_exported):
    featured = featured_in(seed)
    grower = Grower(seed, has_real_sizes, is_exported, featured)
    length = grower.randint(2, 12)
    turn = grower.randrange(length)
    while len(grower.graph.steps) < length or not grower.graph.inputs:
        if featured and len(grower.graph.steps) == turn:
            grower.feature(featured)
            featured = None
        op = grower.next_operator()
        any(grower.try_step(op) for _ in range(4))
    graph, results = grower.graph, [name for name in grower.runs[0][1] if "_" in name]
    used = {name for step in graph.steps for name in step.operands}
    outputs = [name for name in results if name not in used or grower.random() < 0.1]
    return replace(graph, outputs=tuple(outputs or [next(iter(graph.inputs))]))
