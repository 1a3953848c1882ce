"""A generated module, held as data so that it can be resized, shrunk and printed."""

from dataclasses import dataclass, field, replace

import torch
from sweep.draw import DTYPES
from sweep.samples import is_plain, little_memory

# The two sizes that follow the call in a dynamic graph, and the integer input, as they are traced.
TRACED = {"n": 7, "m": 11, "k": 5}
SYMBOL_OF = {TRACED[symbol]: symbol for symbol in "nm"}
# In a tensor of a large graph.
MOST_ELEMENTS = 300_000


@dataclass(frozen=True)
class Graph:
    is_dynamic: bool
    takes_integer: bool = False
    is_large: bool = False
    # Its tensors may hold NaNs and infinities.
    is_wild: bool = False
    # Its values come near the largest half, and some pass it.
    is_loud: bool = False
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

    def is_tame(self, value):
        """Converting a large float to an integer is undefined. A long sum may still end a graph."""
        if not isinstance(value, torch.Tensor):
            return not isinstance(value, float) or abs(value) < 1e4
        if not value.is_floating_point() or not value.numel():
            return value.dim() <= 6
        most = 1e9 if self.elements or self.is_loud else 1e4
        if self.is_wild:
            value = value.nan_to_num(0, 0, 0)
        return value.dim() <= 6 and all(abs(x.item()) < most for x in value.aminmax())

    def open_values(self):
        return {f"{step.name}_{position}" for step in self.steps for position in step.open_results}

    def are_tame(self, values):
        closed = self.open_values()
        return all(self.is_tame(x) for name, x in values.items() if name not in closed)

    def dynamic_axes(self, tensor):
        """Each with its symbol."""
        sizes = enumerate(tensor.shape if self.is_dynamic else ())
        return {axis: SYMBOL_OF[size] for axis, size in sizes if size in SYMBOL_OF}

    def symbols(self):
        found = {symbol for x in self.inputs.values() for symbol in self.dynamic_axes(x).values()}
        return sorted(found) + ["k"] * self.takes_integer

    def resized(self, tensor, sizes):
        """A copy, repeated or cut along its dynamic axes."""
        for axis, symbol in self.dynamic_axes(tensor).items():
            positions = torch.arange(sizes[symbol])
            if len(positions) > TRACED[symbol]:
                # With a period, an element from the wrong place could have the right value.
                order = torch.Generator().manual_seed(axis)
                positions = torch.randperm(len(positions), generator=order)
            tensor = tensor.index_select(axis, positions % TRACED[symbol])
            self.require_admitted(None, tensor)
        self.require_admitted(None, tensor)
        return tensor.clone(memory_format=torch.contiguous_format)

    def call_at(self, sizes):
        tensors = tuple(self.resized(x, sizes) for x in self.inputs.values())
        return tensors + (sizes["k"],) * self.takes_integer

    def run(self, call, weights, check=None):
        """Every value, by name. `check` sees each new result, and may change it in place."""
        values = TRACED | dict(zip([*self.inputs, "k"], call, strict=False)) | weights
        for name, x in self.inputs.items():
            values |= {
                symbol: values[name].shape[axis] for axis, symbol in self.dynamic_axes(x).items()
            }
        for step in self.steps:
            values |= step.results(values, check)
        return values

    def require_admitted(self, _step, result):
        if not self.admits(result):
            raise ValueError("a value is too large, or of a dtype that is not drawn")

    def evaluate(self, sizes=TRACED, state=None, disturb=None):
        """`state` has the weights as earlier calls left them."""

        def check(step, result):
            self.require_admitted(step, result)
            if disturb and not step.overload.is_view:
                disturb(result)

        call = self.call_at(sizes)
        weights = {name: (state or self.weights)[name].clone() for name in self.weights}
        for value in (*call, *weights.values()) if disturb else ():
            disturb(value)
        with little_memory(self.elements):
            return self.run(call, weights, check)

    def without(self, step):
        """The step's results become inputs."""
        values = self.evaluate()
        results = {name: x for name, x in values.items() if name.startswith(f"{step.name}_")}
        tensors = {name: x.clone() for name, x in results.items() if torch.is_tensor(x)}
        fixed = {name: x for name, x in results.items() if name not in tensors}

        def bind(ref):
            return fixed[ref.name] + ref.shift if ref.name in fixed else ref

        steps = tuple(other.with_refs(bind) for other in self.steps if other is not step)
        outputs = [name for name in self.outputs if name not in results]
        outputs += [name for name in step.operands if "_" in name and name not in outputs]
        inputs = self.inputs | tensors
        return replace(self, inputs=inputs, steps=steps, outputs=tuple(outputs)).pruned()

    def first_steps(self, count):
        """It returns those of their results that the whole graph reads or returns."""
        later = {*self.outputs, *(name for step in self.steps[count:] for name in step.operands)}
        names = {step.name for step in self.steps[:count]}
        outputs = tuple(name for name in sorted(later) if name.partition("_")[0] in names)
        return replace(self, steps=self.steps[:count], outputs=outputs).pruned()

    def pruned(self):
        used = {*self.outputs, *(name for step in self.steps for name in step.operands)}
        inputs, weights = (
            {k: x for k, x in kept.items() if k in used} for kept in (self.inputs, self.weights)
        )
        return replace(self, inputs=inputs, weights=weights)

    def __str__(self):
        lines = [f"{symbol} is traced as {TRACED[symbol]}" for symbol in self.symbols()]
        for role, tensors in (("input", self.inputs), ("weight", self.weights)):
            lines += [
                f"{role} {name}: {DTYPES[x.dtype]}{list(x.shape)}" for name, x in tensors.items()
            ]
        return "\n".join([*lines, *map(str, self.steps), f"return {', '.join(self.outputs)}"])
