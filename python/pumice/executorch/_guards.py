"""The conditions on sizes that the export recorded, which ExecuTorch drops.

They are read before its passes run, since those add others that the graph does not depend on.
"""

import re
from typing import Any, NamedTuple

import sympy
import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from ._inputs import arguments_of, user_inputs
from ._nodes import value_of
from ._sizes import is_symbolic, sizes_of

# Such as L['batch']['ids'].size()[1], or L['count'] for an integer.
REFERENCE = re.compile(r"\bL((?:\[[^\]]+\]|\.\w+\b(?!\())+)(?:\.size\(\)\[(\d+)\])?")
KEY = re.compile(r"\['?([^\]']+)'?\]|\.(\w+)")


class Guard(NamedTuple):
    code: str
    """Python, with `{}` for each size."""
    sizes: list[sympy.Expr]


def environment_of(program: ExportedProgram) -> Any:
    """What holds its symbols, and so tells one export from another. None if it has no symbols."""
    sizes = [size for node in user_inputs(program) for size in sizes_of(value_of(node))]
    return next((size.node.shape_env for size in sizes if is_symbolic(size)), None)


def _keys(path: str) -> tuple[str, ...]:
    return tuple(item or attribute for item, attribute in KEY.findall(path))


def guards_of(program: ExportedProgram) -> list[Guard]:
    """Those on strides are left out, since a delegate sees none."""
    leaves = pytree.tree_leaves_with_path(arguments_of(program))
    inputs = {_keys(pytree.keystr(path)): node for path, node in leaves}
    inputs |= {("flat_args", str(at)): node for at, node in enumerate(user_inputs(program))}

    def size_at(path: str, axis: str) -> sympy.Expr | None:
        keys = _keys(path)
        # `*inputs` are named `inputs_0` and so on, and `**options` by their keys alone.
        spellings = [keys, ("_".join(keys[:2]), *keys[2:]), keys[1:]]
        value = next((value_of(inputs[each]) for each in spellings if each in inputs), None)
        if not sizes_of(value) or isinstance(value, torch.Tensor) != bool(axis):
            return None
        size = sizes_of(value)[int(axis or 0)]
        return size.node.expr if is_symbolic(size) else sympy.Integer(int(size))

    guards = []
    for code in dict.fromkeys(program._guards_code):
        sizes = [size_at(*reference) for reference in REFERENCE.findall(code)]
        if None not in sizes:
            guards.append(Guard(REFERENCE.sub("{}", code), sizes))
    return guards
