"""Moves a run of a graph's steps into a branch or a loop."""

from dataclasses import dataclass, replace

import torch

from .graph import TRACED
from .steps import Body, Control, Ref, Step

aten = torch.ops.aten
DENSE = {"memory_format": torch.contiguous_format}


class Steps(list):
    def __init__(self, prefix, steps=()):
        super().__init__(steps)
        self.prefix = prefix

    def add(self, overload, /, **arguments):
        name = f"{self.prefix}{len(self)}"
        self.append(Step(name, arguments, overload))
        return Ref(f"{name}_0")

    def control(self, kind, count, **arguments):
        self.append(Control("flow", arguments, kind))
        return [Ref(f"flow_{position}") for position in range(count)]

    def copies(self, refs, overload=aten.clone.default):
        return [self.add(overload, self=ref, **DENSE) for ref in refs]

    def reversed(self, ref, values):
        axes = list(range(values[ref.name].dim()))
        return self.copies([self.add(aten.flip.default, self=ref, dims=axes)])[0]

    def counter(self, start):
        return self.add(aten.scalar_tensor.default, s=start, dtype=torch.int64)

    def body(self, parameters, outputs):
        return Body(tuple(x.name for x in parameters), tuple(self), tuple(x.name for x in outputs))


@dataclass(frozen=True)
class Span:
    steps: tuple
    operands: list
    results: list
    values: dict
    # It is 2 as traced, and may follow the call.
    turns: object


def in_a_branch(outer, span):
    """The steps are the side that is taken as traced, which no compiler can know."""
    if isinstance(span.turns, Ref):
        is_other = outer.add(aten.lt.Scalar, self=outer.counter(span.turns), other=2)
    else:
        count = outer.add(aten.count_nonzero.default, self=span.operands[0])
        is_other = outer.add(aten.lt.Scalar, self=count, other=0)
    sides = {}
    for key, finish in (("other", aten.ones_like.default), ("taken", aten.clone.default)):
        inner = Steps(key, span.steps)
        sides[key] = inner.body(span.operands, inner.copies(span.results, finish))
    return outer.control("cond", len(span.results), pred=is_other, **sides, operands=span.operands)


def in_a_loop(outer, span):
    """Each turn reverses the first operand, so it is as it was in the second."""
    first, *others = span.operands
    outer.extend(span.steps)
    start = [outer.counter(0), outer.reversed(first, span.values)]
    start += outer.copies(span.results, aten.zeros_like.default)
    parameters = [
        Ref("count"),
        first,
        *(Ref(f"last{i}") for i in range(len(span.results))),
        *others,
    ]
    test, turn = Steps("test"), Steps("turn", span.steps)
    goes_on = test.add(aten.lt.Scalar, self=Ref("count"), other=span.turns)
    carried = [turn.add(aten.add.Tensor, self=Ref("count"), other=1)]
    carried += [turn.reversed(first, span.values), *turn.copies(span.results)]
    bodies = {"test": test.body(parameters, [goes_on]), "turn": turn.body(parameters, carried)}
    return outer.control("while_loop", len(start), **bodies, start=start, others=others)[2:]


def over_a_stack(outer, span, carries):
    """The last slice is the first operand, and the others are its reverse."""
    first, *others = span.operands
    earlier, last = (
        outer.add(aten.unsqueeze.default, self=ref, dim=0)
        for ref in (outer.reversed(first, span.values), first)
    )
    repeats = [span.turns] + [1] * span.values[first.name].dim()
    earlier = outer.add(aten.repeat.default, self=earlier, repeats=repeats)
    stack = outer.add(aten.cat.default, tensors=[earlier, last])
    turn = Steps("turn", span.steps)
    counts = [Ref("count")] * carries
    outputs = [turn.add(aten.add.Tensor, self=count, other=1) for count in counts]
    outputs += turn.copies(span.results)
    arguments = {"turn": turn.body([*counts, first, *others], outputs)}
    arguments |= {"start": [outer.counter(0)]} if carries else {}
    arguments |= {"stacks": [stack], "others": others}
    stacks = outer.control("scan" if carries else "map_impl", len(outputs), **arguments)[carries:]
    return [outer.add(aten.select.int, self=x, dim=0, index=-1) for x in stacks]


def in_a_scan(outer, span):
    return over_a_stack(outer, span, carries=True)


def in_a_map(outer, span):
    return over_a_stack(outer, span, carries=False)


SETTINGS = [in_a_branch, in_a_branch, in_a_loop, in_a_loop, in_a_scan, in_a_map]


def nested(graph, setting, names, varies):
    """The graph with the steps of those names in the setting, if they can be. Or else None."""
    positions = [position for position, step in enumerate(graph.steps) if step.name in names]
    if not positions:
        return None
    start, end = positions[0], positions[-1] + 1
    steps, later, values = graph.steps[start:end], graph.steps[end:], graph.evaluate()
    own = [name for name in values if name.partition("_")[0] in names]
    read = dict.fromkeys(name for step in steps for name in step.operands)
    operands = [name for name in read if name not in own and name not in TRACED]
    needed = {*graph.outputs, *(name for step in later for name in step.operands)}
    results = [name for name in own if name in needed]
    if (
        not (operands and results)
        or any(step.mutates or step.open_results for step in steps)
        or not all(torch.is_tensor(values[name]) for name in operands + results)
    ):
        return None
    symbol = graph.symbols()[-1] if varies and graph.symbols() and not graph.elements else None
    turns = Ref(symbol, 2 - TRACED[symbol]) if symbol else 2
    outer = Steps("outer")
    span = Span(steps, list(map(Ref, operands)), list(map(Ref, results)), values, turns)
    renamed = dict(zip(results, setting(outer, span), strict=True))
    later = [step.with_refs(lambda ref: renamed.get(ref.name, ref)) for step in later]
    outputs = tuple(renamed.get(name, Ref(name)).name for name in graph.outputs)
    return replace(graph, steps=(*graph.steps[:start], *outer, *later), outputs=outputs)
