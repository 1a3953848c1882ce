"""Running a program."""

import functools
import os
import shutil
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _native, _values
from ._structure import ABSENT, Structure

StrPath = str | os.PathLike[str]
UNBOUNDED = 2**63 - 1


@dataclass(frozen=True)
class Port:
    """What a program takes or gives at one position. A `None` in `max_shape` is no bound."""

    name: str
    dtype: str | None
    """PyTorch's name, such as "float32", or `None` for a value that is not a tensor."""
    min_shape: tuple[int, ...]
    max_shape: tuple[int | None, ...]


def _port(facts: dict[str, Any]) -> Port:
    bounds = tuple(None if size == UNBOUNDED else size for size in facts["max_shape"])
    return Port(facts["name"], facts["dtype"], tuple(facts["min_shape"]), bounds)


def replace_file(source: Path, destination: StrPath) -> None:
    """Copies by renaming, so that a failure loses nothing and a loaded program stays intact."""
    destination = Path(destination).resolve()
    with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".pumice") as folder:
        shutil.copyfile(source, Path(folder) / "copy").replace(destination)


class Loaded:
    """A program's weights and pipelines on a device, with its signature."""

    def __init__(self, path: Path, device: str, pipeline_cache: str | None) -> None:
        self.native = _native.Program(str(path), device, pipeline_cache)
        self.inputs, self.outputs = self.native.inputs(), self.native.outputs()
        # A graph in text form records no nesting.
        results = sum(port["mutated_input"] < 0 for port in self.outputs)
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


class Program:
    """A compiled model, called as the model was. `lower` and `load` make one.

    Calls from several threads take turns. For calls at the same time, give each thread a `fork`.
    """

    def __init__(
        self,
        path: Path,
        *,
        device: str = "",
        pipeline_cache: str | None = None,
        report: dict[str, Any] | None = None,
        folder: "tempfile.TemporaryDirectory[str] | None" = None,
    ) -> None:
        self.report = report
        """The compiler's decisions, as in `pumice lower --report`. `None` after `load`."""
        self._path = path
        self._folder = folder
        # Loading waits for the first use, since a program may be meant for another machine.
        self._load = functools.cache(lambda: Loaded(path, device, pipeline_cache))
        self._lock = threading.Lock()

    @functools.cached_property
    def _instance(self) -> _native.Instance:
        return _native.Instance(self._load().native)

    @property
    def inputs(self) -> list[Port]:
        return [_port(facts) for facts in self._load().inputs]

    @property
    def outputs(self) -> list[Port]:
        return [_port(facts) for facts in self._load().outputs]

    @property
    def device(self) -> str | None:
        """The device's name, or `None` for a program that runs wholly on the CPU."""
        return self._load().native.device()

    def save(self, path: StrPath) -> None:
        replace_file(self._path, path)

    def fork(self) -> "Program":
        """A program that shares these weights, with its own memory and a fresh state."""
        twin = Program(self._path, report=self.report, folder=self._folder)
        twin._load = self._load
        twin._load()
        return twin

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Gives torch tensors if any argument is one, and NumPy arrays otherwise."""
        with self._lock:
            loaded = self._load()
            leaves = loaded.bind(args, kwargs)
            outputs = self._run(loaded, leaves)
        as_torch = any(map(_values.is_torch, leaves))
        results = []
        for port, output in zip(loaded.outputs, outputs, strict=True):
            value = _values.decode_tensor(output, as_torch) if port["dtype"] else output
            if port["mutated_input"] >= 0:
                _values.assign(leaves[port["mutated_input"]], value)
            else:
                results.append(value)
        return loaded.results.unflatten(iter(results))

    def _run(self, loaded: Loaded, leaves: list[Any]) -> list[Any]:
        alive = []  # The runtime reads these bytes in place, until the outputs are copied.
        for index, (port, leaf) in enumerate(zip(loaded.inputs, leaves, strict=True)):
            try:
                if port["dtype"]:
                    alive.append(_values.encode_tensor(leaf, port["dtype"]))
                    self._instance.set_tensor(index, *alive[-1])
                else:
                    self._instance.set_scalar(index, leaf.item() if hasattr(leaf, "item") else leaf)
            except _native.Error:
                raise
            except (TypeError, ValueError, RuntimeError) as error:
                kind = type(leaf).__name__
                raise TypeError(f"the input {port['name']!r} cannot take this {kind}") from error
        self._instance.run()
        return [self._instance.output(index) for index in range(len(loaded.outputs))]

    def seed(self, seed: int) -> None:
        """Starts the sequence of random numbers again."""
        with self._lock:
            self._instance.set_seed(seed)

    def reset_state(self) -> None:
        """Gives the model's buffers the values that they had at export."""
        with self._lock:
            self._instance.reset_state()

    def save_state(self) -> bytes:
        with self._lock:
            return self._instance.save_state()

    def restore_state(self, state: bytes) -> None:
        with self._lock:
            self._instance.restore_state(state)


def load(
    path: StrPath, *, device: int | str | None = None, pipeline_cache: StrPath | None = None
) -> Program:
    """Loads a program. It holds GPU code, so load only one that you trust.

    `device` is an index or part of a name from `pumice devices`. `pipeline_cache` is a file that
    keeps compiled pipelines from one load to the next.
    """
    program = Program(
        Path(path).absolute(),
        device="" if device is None else str(device),
        pipeline_cache=None if pipeline_cache is None else os.fspath(pipeline_cache),
    )
    program._load()
    return program
