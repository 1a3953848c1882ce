"""A loaded program, and an instance of it that threads take turns on."""

import os
import threading
from dataclasses import dataclass
from typing import Any

from . import _native
from ._call import BoundCall
from ._entry_point import EntryPoint
from ._files import ProgramFile
from ._log import forward_messages


def is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@dataclass(frozen=True)
class Traffic:
    """The tensors that a call moved between the host and the device."""

    uploaded_bytes: int
    downloaded_bytes: int


@dataclass(frozen=True)
class Memory:
    """The tensors and tables that the runtime holds for a program."""

    device_bytes: int
    host_bytes: int
    shared_device_bytes: int
    """This and the next are the part that forks share: mostly weights."""
    shared_host_bytes: int


class Library:
    """A program's weights and pipelines on a device.

    Loading waits for the first use, since a program may be meant for another machine.
    """

    def __init__(self, file: ProgramFile, device: str, pipeline_cache: str, plan: str) -> None:
        self.file = file
        self._options = device, pipeline_cache, plan
        self._entry_points: dict[str, EntryPoint] = {}

    def entry_points(self) -> dict[str, EntryPoint]:
        if not self._entry_points:
            native = self.file.load(*self._options)
            forward_messages()
            loaded = {name: EntryPoint(native, name) for name in native.entry_points()}
            # Another thread may have been faster, and have an instance already.
            self._entry_points = self._entry_points or loaded
        return self._entry_points

    @property
    def native(self) -> _native.Program:
        """For what all entry points share."""
        return next(iter(self.entry_points().values())).native


class Session:
    """Within `with session as instance`, a thread has the idle instance to itself."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self.instance: _native.Instance | None = None
        self.pending: PendingCall | None = None
        self._lock = threading.Lock()
        self._holder: int | None = None
        self._process = os.getpid()

    def __enter__(self) -> _native.Instance:
        if self._process != os.getpid():
            if self._lock.locked():
                raise _native.Error(
                    "this process was forked while a thread was using the program. "
                    "Load it again, or fork before the threads start."
                )
            self._process = os.getpid()
        if self._holder == threading.get_ident():
            raise _native.Error("a signal handler cannot use the program whose call it interrupts")
        self._lock.acquire()
        try:
            self._holder = threading.get_ident()
            if self.instance is None:
                self.instance = _native.Instance(self.library.native)
            if pending := self.pending:
                pending._finish(self.instance)
        except BaseException:
            self.__exit__()
            raise
        return self.instance

    def __exit__(self, *_: object) -> None:
        self._holder = None
        self._lock.release()
        forward_messages()


class PendingCall:
    """A call that `Program.start` began. Any other use of the program waits for it."""

    def __init__(self, session: Session, call: BoundCall) -> None:
        self._session = session
        self._call = call
        self._result: Any = None
        self._error: BaseException | None = None

    def done(self) -> bool:
        """Whether `result` would return at once."""
        instance = self._session.instance
        return self._session.pending is not self or instance is None or instance.is_done()

    def cancel(self) -> None:
        """Stops the call if it is still running, so that `result` raises."""
        if self._session.pending is self and self._session.instance:
            self._session.instance.cancel()

    def result(self) -> Any:
        """Waits, and gives or raises what the call does."""
        if self._session.pending is self:
            with self._session:
                pass
        if self._error:
            raise self._error
        return self._result

    def _finish(self, instance: _native.Instance) -> None:
        try:
            instance.wait(is_main_thread())
            self._result = self._call.collect(instance)
        except _native.Error as error:
            self._error = error
        except BaseException:
            self._error = _native.Error("the call was cancelled by an interruption")
            raise
        finally:
            self._session.pending = None
