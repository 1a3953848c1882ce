"""What an entry point takes and gives."""

from dataclasses import dataclass
from typing import Any

from . import _native
from ._structure import ABSENT, Structure

UNBOUNDED = 2**63 - 1


@dataclass(frozen=True)
class Port:
    """What a program takes or gives at one position. A `None` in `max_shape` is no bound."""

    name: str
    dtype: str | None
    """PyTorch's name, such as "float32", or `None` for a value that is not a tensor."""
    min_shape: tuple[int, ...]
    max_shape: tuple[int | None, ...]
    key: str | None = None
    """The key under which the model returns this output."""


def port_of(facts: dict[str, Any]) -> Port:
    bounds = tuple(None if size == UNBOUNDED else size for size in facts["max_shape"])
    return Port(facts["name"], facts["dtype"], tuple(facts["min_shape"]), bounds, facts["key"])


class EntryPoint:
    def __init__(self, program: _native.Program, name: str) -> None:
        self.name = name
        self.native = program.entry_point(name)
        self.inputs, self.outputs = self.native.inputs(), self.native.outputs()
        self.written = [
            port["mutated_input"] for port in self.outputs if port["mutated_input"] >= 0
        ]
        """The positions of the inputs that the model changes."""
        # A graph in text form records no nesting.
        results = len(self.outputs) - len(self.written)
        text = self.native.output_structure()
        self.results = Structure.parse(text) if text else Structure.flat(results)
        if not text and results == 1:
            self.results = self.results.children[0]
        self.positional, self.keywords = Structure.flat(len(self.inputs)), None
        if text := self.native.input_structure():
            self.positional, self.keywords = Structure.parse(text).children

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """One value for each input. A positional tensor may also be given by its name."""
        expected = self.positional.children
        if len(args) > len(expected):
            raise TypeError(
                f"got {len(args)} positional arguments; the model takes {len(expected)}"
            )
        kwargs = dict(kwargs)
        leaves: list[Any] = []
        for position, structure in enumerate(expected):
            value = args[position] if position < len(args) else ABSENT
            if value is ABSENT and structure.type is None:
                value = kwargs.pop(self.inputs[len(leaves)]["name"], ABSENT)
            leaves += structure.flatten(value, f"argument {position}")
        if self.keywords and self.keywords.children:
            leaves += self.keywords.flatten(kwargs, "kwargs")
        elif kwargs:
            raise TypeError(f"unexpected keyword argument {next(iter(kwargs))!r}")

        for index, port in enumerate(self.inputs):
            if leaves[index] is ABSENT and not port["baked"]:
                raise TypeError(f"missing the input {port['name']!r}")
            if leaves[index] is ABSENT:
                leaves[index] = port["baked_value"]
        return leaves
