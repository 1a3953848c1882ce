"""The nodes that the user leaves to ExecuTorch by their operator or their module's class."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from torch.fx import Graph, Node

from ._nodes import is_operator, modules_of, op_name, origins_of, tensors_of, with_inner_nodes


def operator_names(operators: Iterable[Any]) -> list[str]:
    """From operators of either dialect, or names such as "aten::sin"."""
    return [op_name(operator).replace("::", ".") for operator in operators]


def _names_any(name: str, operators: set[str]) -> bool:
    """A name covers every overload, and the in-place form."""
    spellings = operators | {re.sub(r"(?<!_)_\.", ".", operator) for operator in operators}
    return any(f"{spelling}.".startswith(f"{name}.") for spelling in spellings)


def _lies_in_any(node: Node, classes: Sequence[str]) -> bool:
    return any(part in name for _, name in modules_of(node) for part in classes)


@dataclass(frozen=True)
class Selection:
    cpu_only: bool
    cpu_ops: Sequence[str]
    operator_blocklist: Sequence[str]
    operator_allowlist: Sequence[str] | None
    nn_module_blocklist: Sequence[str]
    nn_module_allowlist: Sequence[str] | None

    @property
    def names_edge_operators(self) -> bool:
        return bool(self.operator_blocklist) or self.operator_allowlist is not None

    def refusals(self, graph: Graph) -> dict[Node, str]:
        """Control flow goes whole, for any node of its blocks."""
        return {
            node: reason
            for node in graph.nodes
            for inner in with_inner_nodes(node)
            if is_operator(inner) and tensors_of(inner) and (reason := self._reason(inner))
        }

    def absent_cpu_ops(self, graph: Graph) -> list[str]:
        """Only the compiler can tell whether these are misspelt."""
        nodes = [inner for node in graph.nodes for inner in with_inner_nodes(node)]
        present = set[str]().union(*map(origins_of, filter(is_operator, nodes)))
        return [name for name in self.cpu_ops if not _names_any(name, present)]

    def _reason(self, node: Node) -> str | None:
        origins = origins_of(node)
        if self.cpu_only:
            return "cpu_only asks for it"
        for option in ("cpu_ops", "operator_blocklist"):
            for name in getattr(self, option):
                if _names_any(name, origins):
                    return f"{option} names {name}"
        if self.operator_allowlist is not None and not any(
            _names_any(name, origins) for name in self.operator_allowlist
        ):
            return "operator_allowlist does not name it"
        if _lies_in_any(node, self.nn_module_blocklist):
            return "nn_module_blocklist names its module"
        if self.nn_module_allowlist is not None and not _lies_in_any(
            node, self.nn_module_allowlist
        ):
            return "nn_module_allowlist does not name its module"
        return None
