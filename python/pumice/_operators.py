"""The user's own operators, as the `operators` option gives them."""

import functools
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from ._program import StrPath

Operators: TypeAlias = Mapping[Any, Callable[..., Any] | StrPath]


def overloads_of(operator: Any) -> list[Any]:
    """From a name, a `torch.ops` entry or the result of `torch.library.custom_op`."""
    import torch

    if isinstance(operator, str):
        try:
            operator = functools.reduce(getattr, operator.replace("::", ".").split("."), torch.ops)
        except AttributeError:
            raise ValueError(f"operators: PyTorch has no operator named {operator!r}") from None
    operator = getattr(operator, "_opoverload", operator)
    if isinstance(operator, torch._ops.OpOverload):
        return [operator]
    if isinstance(operator, torch._ops.OpOverloadPacket):
        return [getattr(operator, name) for name in operator.overloads()]
    raise TypeError(f"operators: {operator!r} is not an operator; give one like 'mylib.blend'")


def require_pure(operator: Any) -> None:
    """A graph gives only results, and an archive does not say which arguments are written."""
    if "torch" not in sys.modules:
        return
    try:
        overloads = overloads_of(operator)
    except ValueError:
        return  # An archive may call an operator that this process has not registered.
    for overload in overloads:
        # The importer knows what PyTorch's own operators write.
        if overload.namespace != "aten" and overload._schema.is_mutable:
            raise ValueError(
                f"operators: {overload} writes an argument, which a graph in a file cannot do; "
                "give it as a function"
            )


def operator_flags(operators: Operators) -> list[str]:
    """For those that are given as files."""
    flags = []
    for operator, path in operators.items():
        if isinstance(path, str | os.PathLike):
            require_pure(operator)
            names = [operator] if isinstance(operator, str) else map(str, overloads_of(operator))
            flags += [f"--operator={name.replace('::', '.')}={os.fspath(path)}" for name in names]
        elif not callable(path):
            raise TypeError(f"operators: give a function or a path for {operator}, not {path!r}")
    return flags


def with_operators_replaced(exported: Any, operators: Operators) -> Any:
    """Traces each function in the place of its operator. `exported` is None for an archive."""
    functions = {operator: rule for operator, rule in operators.items() if callable(rule)}
    if not functions:
        return exported
    if exported is None:
        raise TypeError(
            "operators: a function needs the exported program, not its path; "
            "pass torch.export.load(path), or give the operator as a file"
        )
    table = {op: rule for name, rule in functions.items() for op in overloads_of(name)}
    # PyTorch would wrap an operator that writes before it looked at the table.
    writers = {
        node: node.target
        for module in exported.graph_module.modules()
        for node in module.graph.nodes
        if node.op == "call_function" and node.target in table and node.target._schema.is_mutable
    }
    try:
        for node, operator in writers.items():
            node.target = table[operator]
        return exported.run_decompositions(table)
    finally:
        for node, operator in writers.items():
            node.target = operator
