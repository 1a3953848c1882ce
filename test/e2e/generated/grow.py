"""Grows a graph one operator at a time, keeping the steps that PyTorch accepts."""

import functools
import random
import re
from dataclasses import replace

import torch
from sweep.draw import DTYPES, POSITIONS, Draw
from sweep.layers import WIDTHS, layer_for
from sweep.real_sizes import draw_elements, move_for, real_shape
from sweep.samples import REFUSALS, arguments_around, is_in_pytorch, little_memory, registry
from torch.utils import _pytree as pytree

from .graph import TRACED, Graph, Ref, Step

SIZES = [1, 1, 2, 3, 3, 4, 4, 5, 5, 8, TRACED[0], TRACED[0], *TRACED]
RARE_SIZES = [0, 15, 16, 17, 31, 33, 63, 65, 129]
LARGE_SIZES = [255, 256, 257, 516, 1000, 1025, 4100, 20_001]
# Private operators check nothing, and arrive by decomposition. The others leave results open.
LEFT_OUT = re.compile(
    r"aten\.(_|.*(empty|resize|as_strided|unpool|embedding_bag|fractional|sym_)"
    r"|(arg)?sort\.default|topk|kthvalue|mode|(nan)?median|item|view(_copy)?\.dtype)"
)
COMMON = re.compile(
    r"aten\.(softmax|layer_norm|rms_norm|batch_norm|group_norm|sum|mean|amax|cat|stack|to|copy"
    r"|index|index_put|index_copy|gather|scatter_add|cumsum|constant_pad_nd|where|add|mul)[._]"
)
WRITES = re.compile(r"aten\.(copy|fill|zero|masked_fill|index_(put|copy|add|fill)|scatter)\.")
# Graphs of real sizes take turns with these, so that their views form long chains.
CHAINED = [
    re.compile(r"aten\.reshape\.default"),
    re.compile(r"aten\.(permute\.default|transpose\.int)"),
]
BETWEEN_VIEWS = re.compile(
    r"aten\.(flip|constant_pad_nd|relu|neg|clone|cat|(pixel|channel)_shuffle)\."
)

# With a NaN or an infinity, these have one right answer, however they are arranged.
DEFINITE = re.compile(
    r"aten\.((log_)?softmax|logsumexp|sum|mean|a?(max|min)|arg(max|min)|cum(sum|max|min)|cat|stack"
    r"|constant_pad_nd|masked_fill|index|gather|flip|tri[lu]|linear|b?mm|matmul|(max|avg)_pool.d)\."
)
# The sign of a computed NaN is the processor's choice.
READS_A_SIGN = re.compile(r"aten\.(signbit|copysign)\.")


def is_definite(op):
    if READS_A_SIGN.match(op.name):
        return False
    return op.overload.is_view or torch.Tag.pointwise in op.overload.tags or DEFINITE.match(op.name)


@functools.cache
def operator_groups(is_wild):
    """Each group is as likely as the others."""
    usable = [op for op in registry() if op.name.startswith("aten.") and is_in_pytorch(op)]
    usable = [op for op in usable if not LEFT_OUT.match(op.name)]
    seeded = torch.Tag.nondeterministic_seeded
    usable = [op for op in usable if seeded not in op.overload.tags or "attention" in op.name]
    if is_wild:
        usable = [op for op in usable if is_definite(op) and not op.name.startswith("aten.to.")]
    return [
        usable,
        [op for op in usable if op.overload.is_view],
        [op for op in usable if torch.Tag.pointwise in op.overload.tags],
        [op for op in usable if COMMON.match(op.name)],
        [op for op in usable if layer_for(op.name)],
        [op for op in usable if WRITES.match(op.name)],
    ]


def in_place_form(overload):
    packet = getattr(torch.ops.aten, f"{overload.overloadpacket.__name__}_", None)
    found = getattr(packet, overload._overloadname, None)
    return overload if found is None or torch.Tag.inplace_view in found.tags else found


class Grower(random.Random):
    def __init__(self, seed, has_real_sizes):
        super().__init__(seed)
        self.graph = Graph(
            is_dynamic=self.random() < 0.5,
            is_large=self.random() < 0.15,
            is_wild=self.random() < 0.1,
            elements=draw_elements(self) if has_real_sizes else 0,
        )
        # What a step may read, and all that the graph has.
        self.values, self.evaluated = {}, {}
        # Each graph has leanings of its own, so that rare features meet more often.
        self.group_weights = [
            self.choice([0.2, 1, 1, 4]) for _ in operator_groups(self.graph.is_wild)
        ]
        self.in_place_share = self.choice([0.1, 0.2, 0.7])
        self.reuses_inputs = self.random() < 0.5
        self.special_share = self.choice([0.01, 0.1]) * self.graph.is_wild
        self.chain_share = self.choice([0, 0.3, 0.7, 0.9]) if has_real_sizes else 0

    def next_operator(self):
        groups = operator_groups(self.graph.is_wild)
        if not self.chain_share or self.random() > self.chain_share:
            return self.choice(*self.choices(groups, self.group_weights))
        if self.random() < 0.25:
            found = [op for op in groups[0] if move_for(op.name) or BETWEEN_VIEWS.match(op.name)]
        else:
            found = [op for op in groups[0] if CHAINED[len(self.graph.steps) % 2].match(op.name)]
        return self.choice(found or groups[0])

    def real_shape(self):
        """A dynamic graph is grown small, and reaches its real size in the call."""
        rank = self.choice([1, 2, 2, 3, 3, 4, 4, 5])
        if not self.graph.is_dynamic:
            return real_shape(self, rank, self.graph.elements)
        dynamic = self.sample(TRACED, min(self.choice([1, 1, 2]), rank))
        shape = real_shape(self, rank - len(dynamic), self.choice([3, 16, 60, 250, 1000]))
        for size in dynamic:
            shape.insert(self.choice([0, len(shape), self.randint(0, len(shape))]), size)
        return shape

    def fresh_draw(self, op):
        """Most steps start from a recent value."""
        if self.values and (self.random() < 0.9 or self.chain_share):
            recent = 1 if self.chain_share > 0.5 else self.choice([1, 3, 100])
            name = self.choice(list(self.values)[-recent:])
            dtype, shape = self.values[name].dtype, list(self.values[name].shape)
        else:
            name, dtype = None, self.choice([torch.float32] * 8 + list(DTYPES))
            shape = [self.choice(SIZES) for _ in range(self.choice([0, 1, 2, 2, 3, 3, 4, 4, 5, 6]))]
            if shape and self.random() < 0.4:
                shape[self.randrange(len(shape))] = self.choice(RARE_SIZES)
            if 1 < len(shape) < 5 and self.random() < 0.4:
                shape[self.choice([1, -1])] = self.choice(WIDTHS)
            if shape and self.graph.is_large and self.random() < 0.7:
                shape[self.randrange(len(shape))] = self.choice(LARGE_SIZES)
            if self.graph.elements:
                shape = self.real_shape()
        draw = Draw(op.name, dtype, len(shape), self.random())
        draw.shape, draw.special_share = shape, self.special_share
        draw.dynamic_sizes = TRACED * self.graph.is_dynamic
        return name, draw

    def extended(self, op):
        start, draw = self.fresh_draw(op)
        inputs, weights = dict(self.graph.inputs), dict(self.graph.weights)
        unused = [start] if start else []

        def place(tensor, key):
            alike = [
                n
                for n, x in self.values.items()
                if (x.dtype, x.shape) == (tensor.dtype, tensor.shape)
            ]
            if key not in POSITIONS and unused and start in alike:
                return Ref(unused.pop())
            if key not in POSITIONS and alike and self.random() < 0.5:
                return Ref(self.choice(alike))
            is_weight = inputs and not self.graph.dynamic_axes(tensor) and self.random() < 0.5
            name = f"{'w' if is_weight else 'x'}{len(inputs) + len(weights)}"
            (weights if is_weight else inputs)[name] = tensor
            return Ref(name)

        drawn = arguments_around(op, draw, is_real=bool(self.graph.elements))
        if "stable" in drawn:
            drawn["stable"] = True  # Otherwise PyTorch leaves the order of ties open.
        arguments = {
            key: pytree.tree_map_only(torch.Tensor, functools.partial(place, key=key), value)
            for key, value in drawn.items()
        }
        if unused and self.random() < 0.9:
            raise ValueError("the step would not follow from the others")
        overload = (
            in_place_form(op.overload) if self.random() < self.in_place_share else op.overload
        )
        step = Step(f"v{len(self.graph.steps)}", overload, arguments)
        return replace(self.graph, inputs=inputs, weights=weights, steps=(*self.graph.steps, step))

    def evaluate(self, graph):
        """At real sizes it pays to run the new step alone, if that changes nothing else."""
        step = graph.steps[-1]
        if not graph.elements or step.overload._schema.is_mutable:
            return graph.evaluate()
        given = graph.inputs | graph.weights
        fresh = {name: x.clone() for name, x in given.items() if name not in self.evaluated}
        with little_memory(graph.elements):
            return self.evaluated | fresh | graph.results_of(step, self.evaluated | fresh, {})

    def try_step(self, op):
        try:
            with little_memory(self.graph.elements):
                graph = self.extended(op)
            values = self.evaluate(graph)
        except (*REFUSALS, KeyError):
            return False
        read = graph.steps[-1].operands()
        if not all(
            graph.admits(x) and graph.is_tame(name, x)
            for name, x in values.items()
            if x is not self.evaluated.get(name) or name in read
        ):
            return False
        self.graph, self.evaluated = graph, values
        self.values = {
            name: values[name]
            for name in [*self.values, *values]
            if "_" in name or self.reuses_inputs
        }
        return True


def grow(seed, has_real_sizes):
    grower = Grower(seed, has_real_sizes)
    length = grower.randint(2, 12)
    while len(grower.graph.steps) < length or not grower.graph.inputs:
        op = grower.next_operator()
        any(grower.try_step(op) for _ in range(6))
    used = {name for step in grower.graph.steps for name in step.operands()}
    outputs = [name for name in grower.values if name not in used or grower.random() < 0.1]
    return replace(grower.graph, outputs=tuple(outputs))
