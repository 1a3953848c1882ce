"""Groups the accepted nodes into the fewest partitions that form no cycle.

Stages count back from the results. Even ones are ExecuTorch's, and each odd one is a partition.
A node goes in the last stage that it can, which keeps the work on a weight beside its use.
"""

import operator
from collections.abc import Container

import torch
from torch.fx import Graph, Node

from ._nodes import producer_of, tensors_of, value_of

# As in the backend's own table.
CROSSING_DTYPES = {
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
}


def partitions_of(
    graph: Graph, refused: dict[Node, str], constants: Container[Node], folded: Container[Node] = ()
) -> list[list[Node]]:
    """In order of execution. Adds to `refused` the nodes whose values could not enter or leave."""
    while True:
        stages = _last_stages(graph, refused, folded)
        _add_assertions(graph, refused, stages)
        if not _refuse_bad_crossings(graph, refused, constants, stages):
            break
    partitions: dict[int, list[Node]] = {}
    for node in graph.nodes:
        if _is_ours(stages.get(node, 0)):
            partitions.setdefault(stages[node], []).append(node)
    return [
        nodes
        for _, nodes in sorted(partitions.items(), reverse=True)
        if any(tensors_of(node) and producer_of(node) not in folded for node in nodes)
    ]


def _is_ours(stage: int) -> bool:
    return stage % 2 == 1


def _last_stages(
    graph: Graph, refused: Container[Node], folded: Container[Node]
) -> dict[Node, int]:
    """Of the nodes that a result depends on."""
    stages = {graph.output_node(): 0}
    for node in reversed(graph.nodes):
        users = [user for user in node.users if user in stages]
        if not users or node.op == "placeholder":
            continue
        needed_in = {stages[user] for user in users}
        first = max(needed_in)
        if producer_of(node) in refused:
            ours = False
        elif node in folded and tensors_of(node):
            ours = any(_is_ours(stages[user]) or user.op == "output" for user in users)
        elif tensors_of(node) or node.target is operator.getitem:
            ours = True
        else:
            # A number or a block cannot be a partition's result, so it follows its users.
            ours = needed_in == {first} and _is_ours(first)
        stages[node] = first + (_is_ours(first) != ours)
    return {node: stages[producer_of(node)] for node in stages}


def _add_assertions(graph: Graph, refused: Container[Node], stages: dict[Node, int]) -> None:
    """ExecuTorch drops assertions, so each goes to the first partition that can check it."""
    partitions = set(filter(_is_ours, stages.values()))
    for node in graph.nodes:
        if node in stages or node.op == "placeholder":
            continue
        operands = [stages[operand] for operand in node.all_input_nodes if operand in stages]
        stage = min(operands, default=max(partitions, default=0))
        if node.target is not operator.getitem:
            wanted = node not in refused and stage - (not _is_ours(stage)) in partitions
            stage -= _is_ours(stage) != wanted
        stages[node] = stage


def _obstacle(node: Node) -> str | None:
    """Why its value cannot be a partition's input."""
    value = value_of(node)
    if not isinstance(value, torch.Tensor):
        kind = "block" if node.op == "get_attr" else type(value).__name__
        return None if isinstance(value, int | torch.SymInt) else f"a {kind}"
    if value.dtype in CROSSING_DTYPES and value.layout == torch.strided:
        return None
    return f"a {value.layout if value.dtype in CROSSING_DTYPES else value.dtype} tensor"


def _refuse_bad_crossings(
    graph: Graph, refused: dict[Node, str], constants: Container[Node], stages: dict[Node, int]
) -> bool:
    """Whether it found any."""
    count = len(refused)
    stuck = []
    for node in graph.nodes:
        home = stages.get(node, 0)
        elsewhere = {stages[user] for user in node.users} - {home}
        if node in constants or not elsewhere:
            continue
        if _obstacle(node) and any(map(_is_ours, {home, *elsewhere})):
            stuck.append(node)
        elif _is_ours(home) and not tensors_of(node):
            refused[producer_of(node)] = "it gives a number that is used outside its partition"

    # Refusing a node exposes its other values, so all that such values connect goes at once.
    while stuck:
        value = stuck.pop()
        reason = f"{value.name} is {_obstacle(value)}, which cannot enter or leave a delegate"
        for node in map(producer_of, [value, *value.users]):
            if node in refused or node.op in ("placeholder", "output"):
                continue
            refused[node] = reason
            results = [user for user in node.users if producer_of(user) is node] or [node]
            touched = [*node.all_input_nodes, *results]
            stuck += [other for other in touched if other not in constants and _obstacle(other)]
    return len(refused) > count
