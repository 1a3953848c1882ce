"""Small questions about the nodes of a graph in the ATen or the edge dialect."""

import operator
from collections.abc import Iterator
from typing import Any

import torch
from executorch.exir.dialects.edge._ops import EdgeOpOverload
from executorch.exir.passes.dim_order_ops_registry import MemoryFormatOpsMap
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree


def value_of(node: Node) -> Any:
    """What tracing recorded as its result."""
    return node.meta.get("val")


def tensors_of(node: Node) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(value_of(node)) if isinstance(leaf, torch.Tensor)]


def attribute_of(node: Node) -> Any:
    return operator.attrgetter(node.target)(node.graph.owning_module)


def producer_of(node: Node) -> Node:
    """Itself, unless it only picks one of another node's results."""
    return producer_of(node.args[0]) if node.target is operator.getitem else node


def aten_target(target: Any) -> Any:
    target = MemoryFormatOpsMap.get(target, target)
    return target._op if isinstance(target, EdgeOpOverload) else target


def op_name(target: Any) -> str:
    """Such as "aten.add.Tensor"."""
    return str(target._op if isinstance(target, EdgeOpOverload) else target)


def is_operator(node: Node) -> bool:
    return isinstance(node.target, EdgeOpOverload | torch._ops.OpOverload)


def attributes_read_by(node: Node) -> list[Node]:
    return [operand for operand in node.all_input_nodes if operand.op == "get_attr"]


def with_inner_nodes(node: Node) -> Iterator[Node]:
    """The node, and for control flow every node of its blocks."""
    yield node
    for block in map(attribute_of, attributes_read_by(node)):
        if isinstance(block, GraphModule):
            for inner in block.graph.nodes:
                yield from with_inner_nodes(inner)


def modules_of(node: Node) -> list[tuple[str, str]]:
    """The path and class name of each module that it lies in, outermost first."""
    return list((node.meta.get("nn_module_stack") or {}).values())


def origins_of(node: Node) -> set[str]:
    """Its operator, and each that it was decomposed from."""
    names = {op_name(node.target)}
    sources = list(node.meta.get("from_node", []))
    while sources:
        source = sources.pop()
        names.add(source.target)
        sources += source.from_node
    return names
