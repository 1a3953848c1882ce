"""The model's inputs as the user knows them: their names and bounds."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.fx import Node
from torch.utils import _pytree as pytree

from .._command import UsageError
from ._nodes import value_of
from ._settings import Unmatched
from ._sizes import affine_parts, sizes_of


def user_inputs(program: ExportedProgram) -> list[Node]:
    placeholders = program.graph.find_nodes(op="placeholder")
    specs = program.graph_signature.input_specs
    pairs = zip(placeholders, specs, strict=True)
    return [node for node, spec in pairs if spec.kind == InputKind.USER_INPUT]


def arguments_of(program: ExportedProgram) -> dict[str, Any]:
    """Each argument of `forward` by its name, with placeholders as its leaves."""
    signature = program.module_call_graph[0].signature
    args, kwargs = pytree.tree_unflatten(user_inputs(program), signature.in_spec)
    return dict(zip(signature.forward_arg_names or [], args, strict=False)) | kwargs


def named_inputs(program: ExportedProgram) -> dict[str, Node]:
    """A whole argument of `forward` keeps its name; a part of one takes the graph's name for it."""
    names = {node: name for name, node in arguments_of(program).items() if isinstance(node, Node)}
    return {names.get(node, node.name): node for node in user_inputs(program)}


def symbol_bounds(
    inputs: dict[str, Node], bounds: Mapping[str, int]
) -> tuple[dict[str, int], Unmatched]:
    """Turns bounds on the inputs into bounds on their symbols, which every partition shares."""
    uppers: dict[str, int] = {}
    unmatched: Unmatched = {}
    for key, bound in bounds.items():
        name, _, axis = key.rpartition(":")
        sizes = sizes_of(value_of(inputs[name])) if name in inputs else []
        subject = f"bounds={{{key!r}: {bound}}}"
        if not axis.isdigit() or int(axis) >= len(sizes):
            unmatched["bounds", key] = UsageError(
                f"{subject}: the model has no such input and axis; write it like 'ids:1'. "
                f"Its inputs are {', '.join(inputs)}"
            )
            continue
        size = sizes[int(axis)]
        if not isinstance(size, torch.SymInt) or size.node.expr.is_number:
            if bound != int(size):
                raise UsageError(f"{subject}: the export fixed that size at {size}")
            continue
        allowed = size.node.shape_env.bound_sympy(size.node.expr)
        if not (1 if allowed.lower == 2 else allowed.lower) <= bound <= allowed.upper:
            raise UsageError(
                f"{subject}: that size is exported from {allowed.lower} to {allowed.upper}, "
                "and a bound can only tighten"
            )
        scale, symbol, offset = affine_parts(size.node.expr)
        upper = (bound - offset) // scale
        uppers[str(symbol)] = min(upper, uppers.get(str(symbol), upper))
    return uppers, unmatched
