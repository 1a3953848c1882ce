"""How a model nests its arguments and results, read from PyTorch's JSON tree specifications."""

import contextlib
import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Final

# Stands for each leaf below an argument that the caller left out.
ABSENT: Final = object()


class Structure:
    """A leaf, a sequence, or a container whose children have keys."""

    def __init__(self, node: dict[str, Any]) -> None:
        self.node = node
        self.type: str | None = node["type"]
        self.children = [Structure(child) for child in node["children_spec"]]
        self.none_keys: list[Any] = []
        """The fields of a dataclass that were None at export."""
        self.keys = self._read_keys()
        self.leaves: int = sum(child.leaves for child in self.children) if self.type else 1

    @staticmethod
    def parse(text: str) -> "Structure":
        return Structure(json.loads(text)[1])

    @staticmethod
    def container(type_name: str, children: list["Structure"]) -> "Structure":
        nodes = [child.node for child in children]
        return Structure({"type": type_name, "context": "null", "children_spec": nodes})

    @staticmethod
    def flat(count: int) -> "Structure":
        leaf = Structure({"type": None, "context": None, "children_spec": []})
        return Structure.container("builtins.tuple", [leaf] * count)

    def _read_keys(self) -> list[Any] | None:
        if self.type is None or self.type.endswith(("tuple", ".list", ".deque")):
            return None
        context = self.node["context"]
        with contextlib.suppress(json.JSONDecodeError, TypeError):
            context = json.loads(context)
        if isinstance(context, dict):  # A defaultdict.
            context = context.get("dict_context")
        if isinstance(context, list) and context and isinstance(context[0], list):
            context, self.none_keys = context[0], context[1] if len(context) > 1 else []
        is_keyed = isinstance(context, list) and len(context) == len(self.children)
        return context if is_keyed else None

    def flatten(self, value: Any, path: str) -> list[Any]:
        """The leaves of `value`, which `path` names in errors."""
        if self.type is None or value is ABSENT:
            return [value] * self.leaves
        leaves = []
        for child, (key, part) in zip(self.children, self._parts(value, path), strict=True):
            leaves += child.flatten(part, f"{path}[{key!r}]")
        return leaves

    def _parts(self, value: Any, path: str) -> list[tuple[Any, Any]]:
        if self.keys is None:
            if not isinstance(value, Sequence) or len(value) != len(self.children):
                raise TypeError(f"{path} must be a sequence of {len(self.children)}, as exported")
            return list(enumerate(value))
        for key in self.none_keys:
            given = value.get(key) if isinstance(value, Mapping) else getattr(value, key, None)
            if given is not None:
                raise TypeError(
                    f"{path}[{key!r}] was None at export, so the program would ignore it. "
                    "Pass None, or export the model again with a value for it."
                )
        if isinstance(value, Mapping):
            if unknown := [key for key in value if key not in self.keys + self.none_keys]:
                raise TypeError(f"{path} has no {unknown[0]!r}; the model takes {self.keys}")
            return [(key, value.get(key, ABSENT)) for key in self.keys]
        if not all(hasattr(value, str(key)) for key in self.keys):
            raise TypeError(f"{path} must have the keys {self.keys}, as exported")
        return [(key, getattr(value, key)) for key in self.keys]

    def unflatten(self, leaves: Iterator[Any]) -> Any:
        if self.type is None:
            return next(leaves)
        if not self.type.startswith("builtins.") and (specification := self._in_torch()):
            return specification.unflatten([next(leaves) for _ in range(self.leaves)])
        parts = [child.unflatten(leaves) for child in self.children]
        if self.keys is not None:
            return dict(zip(self.keys, parts, strict=True))
        return parts if self.type == "builtins.list" else tuple(parts)

    def _in_torch(self) -> Any:
        """PyTorch rebuilds the model's own result classes, if this process has registered them."""
        pytree = sys.modules.get("torch.utils._pytree")
        with contextlib.suppress(NotImplementedError):
            return pytree and pytree.treespec_loads(json.dumps([1, self.node]))
        return None
