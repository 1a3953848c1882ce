"""Calls with a dynamic size of 1, which tracing never follows."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch.export import ExportedProgram


def _traced_shapes(exported: "ExportedProgram") -> list[list[Any]]:
    """For each input, its sizes as SymPy expressions. A Python value has none."""
    import sympy
    from torch.export.graph_signature import InputKind

    placeholders = [node for node in exported.graph.nodes if node.op == "placeholder"]
    specs = exported.graph_signature.input_specs
    return [
        [
            sympy.Integer(size) if isinstance(size, int) else size.node.expr
            for size in getattr(node.meta.get("val"), "shape", ())
        ]
        for node, spec in zip(placeholders, specs, strict=True)
        if spec.kind == InputKind.USER_INPUT
    ]


def shrunk_to_one(exported: "ExportedProgram", leaves: list[Any]) -> Iterator[list[Any]]:
    """The flattened arguments cut down so that each dynamic size is 1 in turn, and then all are."""
    shapes = _traced_shapes(exported)
    given = {
        size: leaf.shape[axis]
        for leaf, shape in zip(leaves, shapes, strict=True)
        for axis, size in enumerate(shape)
        if not size.is_number
    }
    plain = {size: value for size, value in given.items() if size.is_Symbol}
    symbols = sorted({symbol for size in given for symbol in size.free_symbols}, key=str)
    ranges = exported.range_constraints
    # As in PyTorch, a recorded minimum of 2 admits 1.
    symbols = [symbol for symbol in symbols if symbol not in ranges or ranges[symbol].lower <= 2]

    seen = [given]
    for chosen in [*([symbol] for symbol in symbols), symbols]:
        values = {size: size.subs(plain | dict.fromkeys(chosen, 1)) for size in given}
        sizes = {size: int(x) if x.is_number else given[size] for size, x in values.items()}
        if sizes in seen or any(sizes[size] > given[size] for size in given):
            continue
        seen.append(sizes)
        yield [
            leaf[tuple(slice(sizes.get(size)) for size in shape)] if shape else leaf
            for leaf, shape in zip(leaves, shapes, strict=True)
        ]
