"""Reads a safetensors file: the size of a JSON header in eight bytes, that header, then data."""

import json
import os
from pathlib import Path

import numpy as np

from ._native import Error

DTYPES = {
    "BOOL": "bool",
    "U8": "uint8",
    "I8": "int8",
    "I16": "int16",
    "I32": "int32",
    "I64": "int64",
    "F16": "float16",
    "BF16": "bfloat16",
    "F32": "float32",
    "F64": "float64",
}


def read_safetensors(path: str | os.PathLike[str]) -> dict[str, tuple[str, list[int], np.ndarray]]:
    """Gives each tensor's dtype, shape and bytes. The runtime checks that they fit together."""
    try:
        contents = Path(path).read_bytes()
        start = 8 + int.from_bytes(contents[:8], "little")
        header, data = json.loads(contents[8:start]), np.frombuffer(contents, np.uint8)[start:]
        return {
            name: (
                DTYPES.get(entry["dtype"], str(entry["dtype"])),
                [int(size) for size in entry["shape"]],
                data[slice(*entry["data_offsets"][:2])],
            )
            for name, entry in header.items()
            if name != "__metadata__"
        }
    except OSError as error:
        raise Error(f"cannot read '{path}': {error.strerror}") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise Error(f"cannot read '{path}': it is not a whole safetensors file") from error
