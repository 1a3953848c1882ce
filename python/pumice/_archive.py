"""Saving an exported program, with what `torch.export.save` would lose or refuse."""

import builtins
import copy
import json
import math
import operator
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch._export.serde import serialize
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from . import _decompose
from ._command import UnsupportedError

# Export traces these on sizes and the importer reads them, but PyTorch will not save them.
NUMBER_FUNCTIONS = {builtins.round, math.ceil, math.floor, operator.abs, operator.xor} | {
    function for name, function in vars(torch).items() if name.startswith("_sym_")
}


def editable_copy(exported: ExportedProgram) -> ExportedProgram:
    """A copy that shares the weights and has graphs of its own, in a form that can be saved."""
    twin = copy.copy(exported)
    twin._graph_module = _copy_graphs(exported.graph_module)
    twin._guards_code = list(exported._guards_code)
    # The importer only looks for repeats among these, and their containers may not pickle.
    tensors = [x for x in pytree.tree_leaves(exported.example_inputs) if torch.is_tensor(x)]
    twin._example_inputs = (tuple(tensors), {})
    _decompose.decompose(twin, {"flex_attention"})
    return twin


def _copy_graphs(module: torch.fx.GraphModule) -> torch.fx.GraphModule:
    graph = copy.deepcopy(module.graph)
    for original, node in zip(module.graph.nodes, graph.nodes, strict=True):
        node.name = original.name
    twin = torch.fx.GraphModule(module, graph)
    twin.meta = module.meta
    for name, child in list(twin.named_children()):
        if isinstance(child, torch.fx.GraphModule):
            setattr(twin, name, _copy_graphs(child))
    return twin


def _notes_on_weights(exported: ExportedProgram) -> dict[str, dict[str, int]]:
    """An archive says neither that a tensor is lazily conjugated, nor always what shares memory."""
    return {
        path: {
            "address": tensor.untyped_storage().data_ptr(),
            "conjugated": tensor.is_conj(),
            "negated": tensor.is_neg(),
        }
        for path, tensor in {**exported.state_dict, **exported.constants}.items()
        if isinstance(tensor, torch.Tensor)
        and type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and tensor.layout == torch.strided
    }


def _name_containers(tree: Any) -> None:
    """Gives a name to each class that has none to be saved under, as `torch.return_types.max`."""
    kind = tree.context if tree.type is pytree.namedtuple else tree.type
    known = pytree.SUPPORTED_SERIALIZED_TYPES.get(kind)
    if kind and (not known or known.serialized_type_name == pytree.NO_SERIALIZED_TYPE_NAME_FOUND):
        name = f"{kind.__module__}.{kind.__qualname__}"
        named = (known or pytree._SerializeNodeDef(kind, name, None, None))._replace(
            serialized_type_name=name
        )
        pytree.SUPPORTED_SERIALIZED_TYPES[kind] = named
        pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE[name] = kind
    for child in tree.children() if hasattr(tree, "children") else tree.children_specs:
        _name_containers(child)


def save(exported: ExportedProgram, path: Path) -> None:
    for entry in exported.module_call_graph:
        if entry.signature:
            _name_containers(entry.signature.in_spec)
            _name_containers(entry.signature.out_spec)
    notes = {"pumice.json": json.dumps(_notes_on_weights(exported))}
    try:
        with mock.patch.object(serialize, "_SYM_OPS", serialize._SYM_OPS | NUMBER_FUNCTIONS):
            torch.export.save(exported, path, extra_files=notes)
    except (OSError, MemoryError):
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0][:400]
        raise UnsupportedError(
            f"PyTorch cannot save this export, and Pumice reads only what it saves: {cause}. "
            "Write that part of the model with plain tensor operators."
        ) from error
