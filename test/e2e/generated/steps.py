"""The steps of a generated graph. Those called `v` give the values `v_0`, `v_1` and so on."""

import functools
from dataclasses import dataclass, replace

import torch
from sweep.samples import MOST_RESULTS, call, complex_arguments, results_of
from torch.utils import _pytree as pytree

from .promises import require_fair


@dataclass(frozen=True)
class Ref:
    """A value by its name. To a number, `shift` is added."""

    name: str
    shift: float = 0

    def __repr__(self):
        return self.name if self.is_plain else f"{self.name} + {self.shift}"

    @property
    def is_plain(self):
        return self.shift == 0 and isinstance(self.shift, int)

    def value_in(self, values):
        return values[self.name] if self.is_plain else values[self.name] + self.shift


def mapped(kind, function, tree):
    """As `pytree.tree_map_only`, which would be much of the time that a graph takes."""
    if isinstance(tree, dict):
        return {key: mapped(kind, function, item) for key, item in tree.items()}
    if isinstance(tree, list | tuple):
        return [mapped(kind, function, item) for item in tree]
    return function(tree) if isinstance(tree, kind) else tree


@dataclass(frozen=True)
class Node:
    name: str
    arguments: dict

    @functools.cached_property
    def operands(self):
        names = []
        mapped(Ref, lambda ref: names.append(ref.name), self.arguments)
        return names

    def with_refs(self, function):
        return replace(self, arguments=mapped(Ref, function, self.arguments))

    def bound(self, values):
        return mapped(Ref, lambda ref: ref.value_in(values), self.arguments)

    def named(self, results):
        return {f"{self.name}_{position}": x for position, x in enumerate(results) if x is not None}

    def __str__(self):
        arguments = ", ".join(f"{key}={value!r}" for key, value in self.arguments.items())
        return f"{self.name} = {self.op}({arguments})"


@dataclass(frozen=True)
class Step(Node):
    overload: object
    # The registry's entry. The overload may be its in-place form.
    operator: object = None
    # The positions of results whose elements PyTorch leaves open. No step reads those.
    open_results: tuple = ()

    @property
    def is_complex(self):
        return bool(self.operator and self.operator.is_complex)

    @property
    def op(self):
        return self.operator.name if self.is_complex else str(self.overload)

    @property
    def mutates(self):
        return self.overload._schema.is_mutable

    def made_safe(self, arguments):
        """Some of PyTorch's kernels overlook a broken promise, or that a view is lazily negated."""
        require_fair(self.op, arguments)
        names = complex_arguments(self.operator) if self.is_complex else []
        if any(arguments[x][0].shape != arguments[x][-1].shape for x in names):
            raise ValueError("the parts of a complex tensor have one shape")
        if self.overload.is_view or self.mutates:
            return arguments
        return mapped(torch.Tensor, torch.Tensor.resolve_neg, arguments)

    def results(self, values, check):
        arguments = self.bound(values)
        if not torch.compiler.is_exporting():
            arguments = self.made_safe(arguments)
        if self.is_complex:
            results = results_of(self.operator, arguments)
        else:
            results = call(self.overload, arguments)
            results = [results] if torch.is_tensor(results) else pytree.tree_leaves(results)
        if "_ex." in self.op and not torch.compiler.is_exporting() and results[-1].any():
            raise ValueError("the factorization failed, which leaves its results open")
        if len(results) > MOST_RESULTS:
            raise ValueError("each result would be a kernel for the driver to compile")
        for result in results if check else ():
            check(self, result)
        return self.named(results)


@dataclass(frozen=True)
class Body:
    """It reads its parameters, and the graph's symbols."""

    parameters: tuple
    steps: tuple
    outputs: tuple

    def __repr__(self):
        steps = "".join(f"\n    {step}" for step in self.steps)
        return f"({', '.join(self.parameters)}) {{{steps}\n    yield {', '.join(self.outputs)} }}"


def eager_cond(predicate, if_true, if_false, operands):
    """Both run, so that the shapes within each are known."""
    return [if_false(*operands), if_true(*operands)][bool(predicate)]


def eager_while_loop(test, body, carried, others):
    shapes = [x.shape for x in carried]
    if not test(*carried, *others):
        body(*carried, *others)
    while test(*carried, *others):
        carried = body(*carried, *others)
        if [x.shape for x in carried] != shapes:
            raise ValueError("a turn changes a shape")
    return [x.clone() for x in carried]


def eager_scan(body, carried, stacks, others):
    turns = []
    for slices in zip(*stacks, strict=True):
        results = body(*carried, *(x.clone() for x in slices), *others)
        carried = results[: len(carried)]
        turns.append(results[len(carried) :])
    return [*carried, *map(torch.stack, zip(*turns, strict=True))]


EAGER = {
    "cond": eager_cond,
    "while_loop": eager_while_loop,
    "scan": eager_scan,
    "map_impl": lambda body, stacks, others: eager_scan(body, [], stacks, others),
}


@dataclass(frozen=True)
class Control(Node):
    """A branch or a loop. The values within its body `b` are kept as `v.b.NAME`."""

    kind: str
    open_results = ()

    @property
    def op(self):
        return f"higher_order.{self.kind}"

    def results(self, values, check):
        within, is_exporting = {}, torch.compiler.is_exporting()

        def run(key, body, *operands):
            inner = {symbol: values[symbol] for symbol in "nmk"}
            inner |= zip(body.parameters, operands, strict=True)
            for step in body.steps:
                inner |= step.results(inner, check)
            within.update({f"{self.name}.{key}.{name}": x for name, x in inner.items()})
            outputs = tuple(inner[name] for name in body.outputs)
            return outputs[0] if key == "test" else outputs

        def passed(key, x):
            if isinstance(x, Body):
                return lambda *operands: run(key, x, *operands)
            return tuple(x) if isinstance(x, list) else x

        arguments = [passed(key, x) for key, x in self.bound(values).items()]
        if is_exporting:
            return self.named(getattr(torch.ops.higher_order, self.kind)(*arguments))
        return self.named(EAGER[self.kind](*arguments)) | within
