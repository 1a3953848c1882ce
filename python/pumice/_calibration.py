"""Typical calls, as files for `--calibration`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ._values import to_numpy

Calls: TypeAlias = Sequence["tuple[Any, ...] | str | os.PathLike[str]"]
Calibration: TypeAlias = Calls | Mapping[str, Calls]


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping | tuple | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(item)
    else:
        yield value


def calibration_files(calibration: Calibration, folder: Path) -> list[str]:
    named = calibration if isinstance(calibration, Mapping) else {"": calibration}
    files: list[str] = []
    for name, calls in named.items():
        for call in [calls] if isinstance(calls, str | os.PathLike) else calls:
            path = folder / f"calibration{len(files)}.npz"
            if isinstance(call, str | os.PathLike):
                path = Path(call).absolute()
            elif isinstance(call, tuple):
                leaves = enumerate(_leaves(call))
                arrays: dict[str, Any] = {
                    f"arr_{i}": to_numpy(x) for i, x in leaves if x is not None
                }
                np.savez(path, **arrays)
            else:
                kind = type(call).__name__
                raise TypeError(
                    f"a calibration call is a tuple of arguments or a path, not a {kind}"
                )
            files.append(f"{name}={path}" if name else str(path))
    return files
