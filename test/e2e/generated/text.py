"""Writes a generated graph in the text form, with the shapes that eager PyTorch gave its values."""

import itertools

import torch
from sweep.batch import literal
from sweep.draw import DTYPES

from .steps import Body, Control, Ref

POWERS = sorted(itertools.product(range(3), repeat=2), key=sum)


class Text:
    """`runs` has the values of each call that will be made, and `ranges` each symbol's range."""

    def __init__(self, graph, runs, ranges):
        self.graph, self.runs, self.symbols = graph, runs, graph.symbols()
        self.declarations = [f"symbol {name} in {ranges[name]}" for name in self.symbols]

    def stand_in(self, kind="data"):
        """As export records what depends on data. The compiler works the true value out."""
        name = f"u{len(self.declarations)}"
        self.declarations.append(f"symbol {name} {kind}")
        return name

    def size(self, sizes):
        """A multiple of the dynamic sizes, if that fits every call."""
        for i, j in POWERS:
            units = [run["n"] ** i * run["m"] ** j for run in self.runs]
            factor = sizes[0] // (units[0] or 1)
            symbols = ["n"] * i + ["m"] * j
            if set(symbols) <= set(self.symbols) and sizes == [factor * unit for unit in units]:
                return "*".join([str(factor), *symbols])
        return self.stand_in("data in [0, inf]")

    def type_of(self, name):
        values = [run[name] for run in self.runs]
        first = values[0]
        if isinstance(first, float):
            return f"real({self.stand_in('real')})"
        if isinstance(first, bool):
            return f"bool({self.stand_in('data in [0, 1]')})"
        if isinstance(first, int):
            return f"int({self.stand_in()})"
        sizes = [self.size([x.shape[axis] for x in values]) for axis in range(first.dim())]
        text = f"{DTYPES[first.dtype]}[{', '.join(sizes)}]"
        if len({(x.shape, x.stride(), x.storage_offset()) for x in values}) > 1:
            return text
        return f"{text} strides {list(first.stride())} offset {first.storage_offset()}"

    def number(self, ref, scope, lines):
        kind = "real" if isinstance(ref.shift, float) else "int"
        if ref.name in ("n", "m", "k"):
            if ref.name not in self.symbols:
                return literal(ref.value_in(self.runs[0]))
            return f"{kind}({ref.name} + {ref.shift})"
        stand_in = self.stand_in("real" if kind == "real" else "data")
        call = f"_operator.add(a=%{scope}{ref.name}, b={ref.shift})"
        lines.append(f"%{stand_in}: {kind}({stand_in}) = {call}")
        return f"%{stand_in}"

    def argument(self, value, scope, lines):
        if isinstance(value, list | tuple):
            return f"[{', '.join(self.argument(item, scope, lines) for item in value)}]"
        if not isinstance(value, Ref):
            return literal(value)
        if value.is_plain and value.name not in ("n", "m", "k"):
            return f"%{scope}{value.name}"
        return self.number(value, scope, lines)

    def block(self, body, scope):
        parameters = ", ".join(f"%{scope}{x}: {self.type_of(scope + x)}" for x in body.parameters)
        outputs = ", ".join(f"%{scope}{name}" for name in body.outputs)
        lines = [f"block({parameters}) {{", *self.nodes(body.steps, scope), f"yield [{outputs}] }}"]
        return "\n    ".join(lines)

    def results(self, prefix):
        found = (name.rpartition("_") for name in self.runs[0])
        count = max((int(position) + 1 for step, _, position in found if step == prefix), default=0)
        names = [f"{prefix}_{position}" for position in range(count)]
        return [f"%{x}: {self.type_of(x) if x in self.runs[0] else 'none'}" for x in names]

    def nodes(self, steps, scope=""):
        lines = []
        for step in steps:
            arguments = [
                self.block(value, f"{step.name}.{key}.")
                if isinstance(value, Body)
                else f"{key}=" * (not isinstance(step, Control))
                + self.argument(value, scope, lines)
                for key, value in step.arguments.items()
            ]
            results = ", ".join(self.results(scope + step.name))
            lines.append(f"{results}{' = ' * bool(results)}{step.op}({', '.join(arguments)})")
        return lines

    def ports(self):
        lines = []
        for position, (name, x) in enumerate(self.graph.inputs.items()):
            symbols = self.graph.dynamic_axes(x)
            shape = ", ".join(str(symbols.get(axis, size)) for axis, size in enumerate(x.shape))
            lines.append(f"input %{name}: {DTYPES[x.dtype]}[{shape}] as inputs_{position}")
        lines += ["input %k: int(k)"] * self.graph.takes_integer
        for name, x in self.graph.weights.items():
            elements = (x.int() if x.dtype == torch.bool else x).flatten().tolist()
            lines.append(f"weight %{name}: {DTYPES[x.dtype]}{list(x.shape)} = {elements}")
        return lines


def text_of(graph, runs, ranges):
    text = Text(graph, runs, ranges)
    lines = [*text.ports(), *text.nodes(graph.steps), *(f"output %{x}" for x in graph.outputs)]
    return "\n  ".join(["traced model {", *text.declarations, *lines]) + "\n}\n"
