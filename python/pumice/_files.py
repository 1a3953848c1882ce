"""Keeping hold of a program's file, and writing files without losing any."""

import contextlib
import os
import shutil
import stat
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from . import _native

StrPath = str | os.PathLike[str]
CHUNK_SIZE = 1 << 20
# Where the header of a program holds its checksum.
CHECKSUM_OFFSET, CHECKSUM_SIZE = 40, 8


@contextlib.contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """An empty file whose contents go to `path` if the block succeeds.

    It replaces a file, with its permissions, or is copied to a device or a pipe.
    """
    if Path(path).exists() and not Path(path).is_file():
        with tempfile.TemporaryFile() as contents:
            yield contents
            contents.seek(0)
            with Path(path).open("wb") as stream:
                shutil.copyfileobj(contents, stream)
        return
    destination = Path(path).resolve()
    with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".pumice") as folder:
        temporary = Path(folder) / "copy"
        with temporary.open("w+b") as file:
            yield file
        if destination.exists():
            _inherit_permissions(temporary, destination.stat())
        temporary.replace(destination)


def _inherit_permissions(path: Path, old: os.stat_result) -> None:
    for owner in (-1, old.st_uid):
        with contextlib.suppress(OSError):
            os.chown(path, owner, old.st_gid)
    # What the old group was allowed must not pass to another.
    group = stat.S_IRWXG if path.stat().st_gid == old.st_gid else 0
    with contextlib.suppress(PermissionError):  # Some file systems have no permissions.
        path.chmod(old.st_mode & (stat.S_IRWXU | group | stat.S_IRWXO))


class ProgramFile:
    """An open program, which stays the same one if its path is removed or replaced."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            weakref.finalize(self, os.close, self._descriptor)
            self._size = os.fstat(self._descriptor).st_size
            checksum = os.pread(self._descriptor, CHECKSUM_SIZE, CHECKSUM_OFFSET)
        except OSError as error:
            raise _native.Error(f"{path}: cannot read the file: {error.strerror}") from None
        self._checksum = int.from_bytes(checksum, "little")

    def load(self, device: str, pipeline_cache: str, plan: str) -> _native.Program:
        try:
            return _native.Program(self._descriptor, self._size, device, pipeline_cache, plan)
        except _native.Error as error:
            raise _native.Error(f"{self._path}: {error}") from None

    def save(self, path: StrPath) -> None:
        with replacing(path) as copy:
            for offset in range(0, self._size, CHUNK_SIZE):
                copy.write(os.pread(self._descriptor, CHUNK_SIZE, offset))
            copy.flush()
            with contextlib.suppress(_native.Error):
                if _native.checksum_of(copy.fileno(), copy.tell()) == self._checksum:
                    return
            raise _native.Error(
                f"{self._path} has been overwritten since it was loaded, so the program can be "
                "called but not saved. Lower the model again, or copy a file that still holds it."
            )
