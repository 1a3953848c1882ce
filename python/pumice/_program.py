"""Running a program."""

import copy
import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ._call import BoundCall
from ._command import UsageError
from ._entry_point import EntryPoint, Port, port_of
from ._files import ProgramFile
from ._files import StrPath as StrPath
from ._safetensors import read_safetensors
from ._session import Library, Memory, PendingCall, Session, Traffic, is_main_thread
from ._values import decode_tensor, encode_tensor


class Program:
    """A compiled model, called as the model was. `lower` and `load` make one.

    Calls from several threads take turns. For calls at the same time, give each thread a `fork`.
    """

    def __init__(
        self,
        path: Path,
        *,
        device: str = "",
        pipeline_cache: str = "",
        plan: str = "",
        report: dict[str, Any] | None = None,
    ) -> None:
        self.report = report
        """The compiler's decisions, as in `pumice lower --report`. `None` after `load`."""
        self._session = Session(Library(ProgramFile(path), device, pipeline_cache, plan))
        self._name: str | None = None

    @property
    def entry_points(self) -> list[str]:
        return list(self._session.library.entry_points())

    def __iter__(self) -> Iterator[str]:
        return iter(self.entry_points)

    def __getitem__(self, name: str) -> "Program":
        """The entry point of that name. It shares this program's weights and state."""
        if name not in self.entry_points:
            names = ", ".join(self.entry_points)
            raise UsageError(f"the program has no entry point {name!r}. Choose one of: {names}.")
        view = copy.copy(self)
        view._name = name
        return view

    def _load(self) -> EntryPoint:
        entry_points = self._session.library.entry_points()
        if self._name is not None:
            return entry_points[self._name]
        first = next(iter(entry_points.values()))
        if len(entry_points) > 1:
            raise UsageError(
                f"the program has the entry points {', '.join(entry_points)}. "
                f"Name one, as in program[{first.name!r}]."
            )
        return first

    @property
    def inputs(self) -> list[Port]:
        return [port_of(facts) for facts in self._load().inputs]

    @property
    def outputs(self) -> list[Port]:
        return [port_of(facts) for facts in self._load().outputs]

    @property
    def plans(self) -> dict[str, str | None]:
        """Why each plan was passed over, in order of preference; `None` for the one that runs."""
        return dict(self._load().native.plans())

    @property
    def plan(self) -> str:
        """The name of the plan that runs."""
        return next(name for name, reason in self.plans.items() if reason is None)

    @property
    def device(self) -> str | None:
        """The device's name, or `None` for a program that runs wholly on the CPU."""
        return self._session.library.native.device()

    @property
    def metadata(self) -> dict[str, str]:
        return self._session.library.native.metadata()

    @property
    def compiler_version(self) -> str:
        return self._session.library.native.compiler_version()

    @property
    def options(self) -> list[str]:
        """The flags that it was lowered with."""
        return self._session.library.native.options()

    @property
    def state(self) -> list[Port]:
        return [port_of(facts) for facts in self._session.library.native.state()]

    @property
    def replaceable(self) -> list[Port]:
        return [port_of(facts) for facts in self._session.library.native.replaceable()]

    def set_weights(self, weights: Mapping[str, Any] | StrPath) -> None:
        """Sets replaceable weights, here and in every fork, from arrays or a safetensors file.

        Names that are left out keep their values. After an error, all do.
        """
        if isinstance(weights, str | os.PathLike):
            encoded = read_safetensors(weights)
        else:
            dtypes = {port.name: port.dtype for port in self.replaceable}
            encoded = {
                name: encode_tensor(value, dtypes.get(name) or "float32")
                for name, value in weights.items()
            }
        with self._session:
            self._session.library.native.set_weights(encoded)

    def memory(self) -> Memory:
        with self._session as instance:
            own, shared = instance.memory(), self._session.library.native.memory()
        return Memory(own[0] + shared[0], own[1] + shared[1], *shared)

    def trim(self) -> None:
        """Frees scratch memory, which the next call allocates again. State stays."""
        with self._session as instance:
            instance.trim()

    def save(self, path: StrPath) -> None:
        self._session.library.file.save(path)

    def fork(self) -> "Program":
        """A program that shares these weights, with its own memory and a fresh state."""
        self._session.library.entry_points()
        twin = copy.copy(self)
        twin._session = Session(self._session.library)
        return twin

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Gives torch tensors if any argument is one, and NumPy arrays otherwise."""
        return self._run(args, kwargs, on_device=False)

    def on_device(self, /, *args: Any, **kwargs: Any) -> Any:
        """Calls, and gives each tensor as a `DeviceTensor`."""
        return self._run(args, kwargs, on_device=True)

    def start(self, /, *args: Any, **kwargs: Any) -> PendingCall:
        """Begins a call and returns. The arguments are copied, so they can be reused."""
        with self._session as instance:
            call = self._bind(args, kwargs, on_device=False)
            call.set_up(instance)
            self._session.pending = pending = PendingCall(self._session, call)
            try:
                instance.start()
            except Exception:
                self._session.pending = None
                raise
            return pending

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any], on_device: bool) -> BoundCall:
        entry_point = self._load()
        return BoundCall(entry_point, entry_point.bind(args, kwargs), on_device)

    def _run(self, args: tuple[Any, ...], kwargs: dict[str, Any], on_device: bool) -> Any:
        with self._session as instance:
            call = self._bind(args, kwargs, on_device)
            call.set_up(instance)
            instance.run(is_main_thread())
            return call.collect(instance)

    def cancel(self) -> None:
        """Stops the call that another thread is making, which then raises."""
        if self._session.instance:
            self._session.instance.cancel()

    @property
    def last_call(self) -> Traffic:
        with self._session as instance:
            return Traffic(*instance.traffic())

    def seed(self, seed: int) -> None:
        """Starts the sequence of random numbers again. Without this, each program has its own."""
        with self._session as instance:
            instance.set_seed(seed)

    def reset_state(self, name: str | None = None) -> None:
        """Gives the model's buffers, or the one that is named, the values they had at export."""
        with self._session as instance:
            instance.reset_state(*([] if name is None else [name]))

    def _state_type(self, name: str) -> tuple[str, list[int]]:
        """An unknown name is left for the runtime to refuse."""
        types = {port.name: (str(port.dtype), list(port.min_shape)) for port in self.state}
        return types.get(name, ("float32", []))

    def read_state(self, name: str) -> np.ndarray:
        dtype, shape = self._state_type(name)
        size = math.prod(shape) * (2 if dtype == "bfloat16" else np.dtype(dtype).itemsize)
        with self._session as instance:
            return decode_tensor((dtype, shape, instance.read_state(name, size)), as_torch=False)

    def write_state(self, name: str, value: Any) -> None:
        with self._session as instance:
            instance.write_state(name, encode_tensor(value, self._state_type(name)[0]))

    def save_state(self) -> bytes:
        with self._session as instance:
            return instance.save_state()

    def restore_state(self, state: bytes, *, other_program: bool = False) -> None:
        """With `other_program`, any state will do that has the same names, shapes and dtypes."""
        with self._session as instance:
            (instance.adopt_state if other_program else instance.restore_state)(state)


def load(
    path: StrPath,
    *,
    device: int | str | None = None,
    pipeline_cache: StrPath | None = None,
    plan: str | None = None,
) -> Program:
    """Loads a program. It holds GPU code, so load only one that you trust.

    `device` is an index or part of a name from `pumice devices`. `pipeline_cache` is a file that
    keeps compiled pipelines from one load to the next. `plan` names the plan to run, in place of
    the first that the device can run; "baseline" is the one that needs least.
    """
    program = Program(
        Path(path).absolute(),
        device="" if device is None else str(device),
        pipeline_cache=os.fspath(pipeline_cache or ""),
        plan=plan or "",
    )
    program._session.library.entry_points()
    return program
