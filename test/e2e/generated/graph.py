"""A generated module, held as data so that it can be resized, shrunk and printed."""

from dataclasses import dataclass, field, replace

import torch
from sweep.draw import DTYPES
from sweep.samples import MOST_RESULTS, call, in_doubles, is_plain, little_memory
from torch.utils import _pytree as pytree

# In a dynamic graph, each size and each integer argument with one of these values follows the call.
TRACED = (7, 11)
# In a tensor of a large graph.
MOST_ELEMENTS = 300_000


@dataclass(frozen=True)
class Ref:
    name: str

    def __repr__(self):
        return self.name


@dataclass(frozen=True)
class Step:
    """Its results are named `name_0`, `name_1` and so on."""

    name: str
    overload: object
    arguments: dict

    def operands(self):
        return [leaf.name for leaf in pytree.tree_leaves(self.arguments) if isinstance(leaf, Ref)]


@dataclass(frozen=True)
class Graph:
    is_dynamic: bool
    is_large: bool = False
    # Its tensors may hold NaNs and infinities.
    is_wild: bool = False
    # In a graph of real sizes, about how many its largest tensors have.
    elements: int = 0
    inputs: dict = field(default_factory=dict)
    weights: dict = field(default_factory=dict)
    steps: tuple = ()
    outputs: tuple = ()

    def admits(self, value):
        if self.elements:
            return is_plain(value, 3 * self.elements)
        return is_plain(value, MOST_ELEMENTS) if self.is_large else is_plain(value)

    def is_tame(self, name, value):
        """Converting a large float to an integer is undefined. A long sum may still end a graph."""
        if not isinstance(value, torch.Tensor) or value.dim() > 6:
            return False
        if not value.is_floating_point():
            return True
        is_last = self.elements and all(name not in step.operands() for step in self.steps)
        most = 1e9 if is_last else 1e4
        if not value.numel() or max(abs(x.item()) for x in value.aminmax()) < most:
            return True
        return bool(((value.abs() < most) | (~value.isfinite() & self.is_wild)).all())

    def mutates(self):
        return any(step.overload._schema.is_mutable for step in self.steps)

    def dynamic_axes(self, tensor):
        """Each with the size that it is traced at."""
        return {
            axis: size
            for axis, size in enumerate(tensor.shape)
            if self.is_dynamic and size in TRACED
        }

    def call_at(self, sizes):
        """The inputs, repeated or cut along their dynamic axes."""
        inputs = []
        for tensor in self.inputs.values():
            for axis, traced in self.dynamic_axes(tensor).items():
                positions = torch.arange(sizes[TRACED.index(traced)])
                if self.elements and len(positions) > traced:
                    # With a period, an element from the wrong place could have the right value.
                    order = torch.Generator().manual_seed(axis)
                    positions = torch.randperm(len(positions), generator=order)
                tensor = tensor.index_select(axis, positions % traced)
                if not self.admits(tensor):
                    raise ValueError("an input is too large")
            inputs.append(tensor.clone(memory_format=torch.contiguous_format))
        return tuple(inputs)

    def run(self, inputs, weights, disturb=None):
        """Every value, by name. `disturb` may change each new result in place."""
        values = dict(zip(self.inputs, inputs, strict=True)) | weights
        sizes = {
            traced: values[name].shape[axis]
            for name, x in self.inputs.items()
            for axis, traced in self.dynamic_axes(x).items()
        }
        for step in self.steps:
            values |= self.results_of(step, values, sizes, disturb)
        return values

    def results_of(self, step, values, sizes, disturb=None):
        def bind(leaf):
            if isinstance(leaf, Ref):
                return values[leaf.name]
            return sizes.get(leaf, leaf) if type(leaf) is int else leaf

        results = pytree.tree_leaves(call(step.overload, pytree.tree_map(bind, step.arguments)))
        if len(results) > MOST_RESULTS:
            raise ValueError("each result would be a kernel for the driver to compile")
        for result in results:
            if not torch.compiler.is_exporting() and not self.admits(result):
                raise ValueError("a result is too large, or of a dtype that is not drawn")
            if disturb and not step.overload.is_view:
                disturb(result)
        return {f"{step.name}_{position}": result for position, result in enumerate(results)}

    def evaluate(self, sizes=TRACED, state=None, disturb=None):
        """`state` has the weights as earlier calls left them."""
        inputs = self.call_at(sizes)
        weights = {name: x.clone() for name, x in (state or self.weights).items()}
        for tensor in (*inputs, *weights.values()) if disturb else ():
            disturb(tensor)
        with little_memory(self.elements):
            return self.run(inputs, weights, disturb)

    def in_doubles(self):
        steps = tuple(replace(step, arguments=in_doubles(step.arguments)) for step in self.steps)
        return replace(
            self, inputs=in_doubles(self.inputs), weights=in_doubles(self.weights), steps=steps
        )

    def without(self, step):
        """The step's results become inputs."""
        values = self.evaluate()
        results = {
            name: x.clone() for name, x in values.items() if name.startswith(f"{step.name}_")
        }
        steps = tuple(other for other in self.steps if other is not step)
        outputs = [name for name in self.outputs if name not in results]
        outputs += [name for name in step.operands() if "_" in name and name not in outputs]
        return replace(
            self, inputs=self.inputs | results, steps=steps, outputs=tuple(outputs)
        ).pruned()

    def pruned(self):
        used = {*self.outputs, *(name for step in self.steps for name in step.operands())}
        inputs, weights = (
            {k: x for k, x in kept.items() if k in used} for kept in (self.inputs, self.weights)
        )
        return replace(self, inputs=inputs, weights=weights)

    def __str__(self):
        lines = [f"the sizes {TRACED} are dynamic"] * self.is_dynamic
        for role, tensors in (("input", self.inputs), ("weight", self.weights)):
            lines += [
                f"{role} {name}: {DTYPES[x.dtype]}{list(x.shape)}" for name, x in tensors.items()
            ]
        for step in self.steps:
            arguments = ", ".join(f"{key}={value!r}" for key, value in step.arguments.items())
            lines.append(f"{step.name} = {step.overload}({arguments})")
        return "\n".join([*lines, f"return {', '.join(self.outputs)}"])
