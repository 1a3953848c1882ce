"""Which of the operators that ExecuTorch would decompose stay whole."""

from collections.abc import Callable, Container
from typing import Any

import torch
from executorch.exir.dialects.edge._ops import _edge_dialect_info
from executorch.exir.tracer import _default_decomposition_table
from torch.fx import Graph, Node

from ._nodes import is_operator, producer_of, tensors_of, with_inner_nodes

CHANNELS_LAST = ([0, 2, 3, 1], [0, 2, 3, 4, 1])


def composites_to_keep(graph: Graph, find_refused: Callable[[], Container[Node]]) -> set[Any]:
    """All that the compiler accepts at every node, since ExecuTorch has no kernel for them."""
    decomposed = _default_decomposition_table()
    uses = [
        (node, outer)
        for outer in graph.nodes
        for node in with_inner_nodes(outer)
        if is_operator(node) and node.target in decomposed
    ]
    kept = {node.target for node, _ in uses}
    kept -= {node.target for node, _ in uses if not _fits_edge_dialect(node)}
    if not kept:
        return kept
    refused = find_refused()
    return kept - {
        node.target for node, outer in uses if outer in refused or _leaks_layout(node, refused)
    }


def _fits_edge_dialect(node: Node) -> bool:
    """It allows no views, and limits the dtypes of some operators to those of its own kernels."""
    schema = node.target._schema
    operands = [tensor for operand in node.all_input_nodes for tensor in tensors_of(operand)]
    results = tensors_of(node)
    return (
        bool(operands and results)
        and not schema.is_mutable
        and not node.target.is_view
        and node.target.name() not in _edge_dialect_info
        and not any(torch._C._is_alias_of(a, b) for a in results for b in operands)
    )


def _has_usual_layout(tensor: torch.Tensor) -> bool:
    # Comparing the strides themselves would add guards.
    strides = [step if isinstance(step, int) else step.node.hint for step in tensor.stride()]
    if None in strides:
        return False
    order = sorted(range(len(strides)), key=lambda axis: -strides[axis])
    return order == sorted(order) or order in CHANNELS_LAST


def _leaks_layout(node: Node, refused: Container[Node]) -> bool:
    """Whether a transposed result, as of `einsum`, would reach ExecuTorch, which takes none.

    Views become copies in the edge dialect, so they put it right.
    """
    if all(map(_has_usual_layout, tensors_of(node))):
        return False

    def passes_it_on(user: Node) -> bool:
        if producer_of(user) is node:
            return _leaks_layout(user, refused)
        if user in refused or not is_operator(user):
            return True
        return not user.target.is_view and (
            torch.Tag.pointwise in user.target.tags
            or not all(map(_has_usual_layout, tensors_of(user)))
        )

    return any(map(passes_it_on, node.users))
