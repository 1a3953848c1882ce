"""Entry points share state by name, where PyTorch shares it by memory. The two must agree."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from . import _command


def _used_tensors(exported: Any) -> Iterator[tuple[str, int]]:
    """The name and the address of each buffer, parameter and constant that the graph uses."""
    import torch

    used = {node.name for node in exported.graph.find_nodes(op="placeholder") if node.users}
    held = {**exported.state_dict, **exported.constants}
    for spec in exported.graph_signature.input_specs:
        tensor: Any = held.get(spec.target)
        is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
        if is_plain and spec.arg.name in used and tensor.data_ptr():
            yield spec.target, tensor.data_ptr()


def refuse_renamed_state(models: Mapping[str, Any], program: Path) -> None:
    """Refuses a tensor that one exported model changes and another holds under another name."""
    holders: defaultdict[int, dict[str, str]] = defaultdict(dict)
    for entry_point, exported in models.items():
        for name, address in _used_tensors(exported):
            holders[address].setdefault(name, entry_point)
    renamed = [names for names in holders.values() if len(set(names.values())) > 1]
    if not renamed:
        return
    described = json.loads(_command.attempt("inspect", program, "--json").stdout)
    states = {state["name"] for state in described["state"]}
    for names in renamed:
        if states & names.keys():
            places = " and ".join(f"{name!r} in {entry!r}" for name, entry in names.items())
            raise _command.UnsupportedError(
                f"one tensor is {places}, and the program changes it. Entry points share state by "
                "name, so hold it at the same path in each module, or give each a copy."
            )
