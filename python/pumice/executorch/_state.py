"""Who holds each weight and buffer: a delegate, or ExecuTorch."""

import warnings
from collections import Counter
from collections.abc import Container, Iterable

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind
from torch.fx import Node

from .._command import UnsupportedError
from ._excerpt import Weight, weights_of
from ._methods import Methods

TAG = "delegation_tag"
# Without this mark, ExecuTorch does not store the first value of a buffer that it keeps.
STORE_FIRST_VALUE = "et_init_buffer"


def changed_paths(programs: Iterable[ExportedProgram]) -> set[str]:
    kinds = (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION)
    specs = [spec for program in programs for spec in program.graph_signature.output_specs]
    return {spec.target for spec in specs if spec.kind in kinds}


def constants_of(
    program: ExportedProgram, weights: dict[str, Weight], changed: Container[str]
) -> dict[Node, Weight]:
    return {
        node: weights[node.name]
        for node in program.graph.find_nodes(op="placeholder")
        if node.name in weights and weights[node.name].path not in changed
    }


def claim_constants(constants: Iterable[Node]) -> None:
    for node in constants:
        tags = {user.meta.get(TAG) for user in node.users}
        # ExecuTorch gives each user its own copy, but cannot put one in a list.
        if tags - {None} and (len(tags) == 1 or not any(_lists(u, node) for u in node.users)):
            node.meta[TAG] = min(tags - {None})


def _lists(user: Node, node: Node) -> bool:
    arguments = [*user.args, *user.kwargs.values()]
    return any(isinstance(argument, list | tuple) and node in argument for argument in arguments)


def claim_state(program: ExportedProgram, methods: Methods) -> None:
    """A delegate takes a buffer only if it holds every use of it, in every method."""
    weights = weights_of(methods.programs[methods.name])
    changed = changed_paths(methods.programs.values())
    shared = _shared_paths(methods)
    outputs = program.graph.output_node().args[0]
    pairs = zip(program.graph_signature.output_specs, outputs, strict=True)
    updates = {spec.target: node for spec, node in pairs if spec.kind == OutputKind.BUFFER_MUTATION}
    times_returned = Counter(outputs)
    # ExecuTorch removes a delegate that is left with no result.
    with_results = {
        node.meta.get(TAG)
        for node in set(program.graph.nodes).difference(updates.values())
        if any(user.meta.get(TAG) != node.meta.get(TAG) for user in node.users)
    }
    for node in program.graph.find_nodes(op="placeholder"):
        if node.name not in weights or (weight := weights[node.name]).path not in changed:
            continue
        if weight.path in shared:
            _leave_shared(node, weight)
            continue
        update = updates.get(weight.path)
        tag = _sole_holder(node, update) if update and times_returned[update] == 1 else None
        if tag is not None and tag in with_results:
            node.meta[TAG] = tag
        else:
            node.meta[STORE_FIRST_VALUE] = True


def _sole_holder(buffer: Node, update: Node) -> str | None:
    readers = [user for user in update.users if user.op != "output"]
    tags = {node.meta.get(TAG) for node in [*buffer.users, update, *readers]}
    return tags.pop() if len(tags) == 1 and buffer.users and update.op != "placeholder" else None


def _used_weights(program: ExportedProgram) -> list[Weight]:
    weights, changed = weights_of(program), changed_paths([program])
    return [
        weights[node.name]
        for node in program.graph.find_nodes(op="placeholder")
        if node.name in weights and (node.users or weights[node.name].path in changed)
    ]


def _shared_paths(methods: Methods) -> set[str]:
    """Of this method's buffers, those that another uses too, and that some method changes."""
    changed = changed_paths(methods.programs.values())
    own = _used_weights(methods.programs[methods.name])
    own_paths = {path for path, _ in own}
    by_address = {_address(tensor): path for path, tensor in own if tensor.numel()}
    shared = set()
    for name, program in methods.programs.items():
        for path, tensor in _used_weights(program) if name != methods.name else []:
            alias = by_address.get(_address(tensor), path)
            if path in own_paths:
                shared.add(path)
            elif alias != path and changed & {alias, path}:
                raise UnsupportedError(
                    f"one buffer is {alias} in the method {methods.name} and {path} in {name}, and "
                    "ExecuTorch shares a buffer only by its name; export both under the same one"
                )
    return shared & changed


def _address(tensor: torch.Tensor) -> int:
    return tensor.data_ptr() if type(tensor) in (torch.Tensor, torch.nn.Parameter) else id(tensor)


def _leave_shared(node: Node, weight: Weight) -> None:
    """Storing its first value would reset it, unasked, whenever another method is loaded."""
    if not node.meta.get(STORE_FIRST_VALUE) and weight.tensor.count_nonzero():
        raise UnsupportedError(
            f"several methods use the buffer {weight.path}, and ExecuTorch would lose its first "
            "value. Start it at zero; or add transform_passes=[InitializedMutableBufferPass("
            f"[{node.name!r}])], and load every method before the first call"
        )
    warnings.warn(
        f"several methods use the buffer {weight.path}, so it stays with ExecuTorch, which shares "
        "it only with MemoryPlanningPass(share_mutable_buffers=True)",
        stacklevel=2,
    )
