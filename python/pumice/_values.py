"""NumPy arrays and torch tensors to and from the runtime's bytes. Nothing here imports torch."""

import sys
from typing import Any

import numpy as np


def is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _has_only_dlpack(value: object) -> bool:
    return hasattr(value, "__dlpack__") and not hasattr(value, "__array__")


def to_numpy(value: Any) -> np.ndarray:
    """NumPy has no bfloat16, so that becomes float32, and no float8, which becomes its bits."""
    if not is_torch(value):
        return np.from_dlpack(value) if _has_only_dlpack(value) else np.asarray(value)
    if "float8" in str(value.dtype):
        value = value.view(sys.modules["torch"].uint8)
    is_bfloat16 = value.dtype == sys.modules["torch"].bfloat16
    return (value.float() if is_bfloat16 else value).numpy(force=True)


def encode_tensor(value: Any, wanted: str) -> tuple[str, list[int], np.ndarray]:
    """Gives dtype, shape and bytes. A wrong dtype is left for the runtime to refuse."""
    array = to_numpy(value)
    if not (
        is_torch(value) or isinstance(value, np.ndarray | np.generic) or _has_only_dlpack(value)
    ):
        array = _typed_like(array, wanted)
    dtype = str(value.dtype).removeprefix("torch.") if is_torch(value) else array.dtype.name
    array = np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
    if dtype == "bfloat16" or (dtype, wanted) == ("float32", "bfloat16"):
        dtype, array = "bfloat16", _round_to_bfloat16(array.astype(np.float32, copy=False))
    if dtype == "uint8" and "float8" in wanted and not is_torch(value):
        dtype = wanted
    return dtype, list(array.shape), array.reshape(-1).view(np.uint8)


def decode_tensor(tensor: tuple[str, list[int], bytearray], as_torch: bool) -> Any:
    dtype, shape, data = tensor
    if dtype == "bfloat16":
        array = (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32)
    else:
        array = np.frombuffer(data, np.uint8 if "float8" in dtype else dtype)
    array = array.reshape(shape)
    if not as_torch:
        return array
    torch = sys.modules["torch"]
    result, wanted = torch.from_numpy(array), getattr(torch, dtype)
    return result.view(wanted) if "float8" in dtype else result.to(wanted)


def _typed_like(array: np.ndarray, wanted: str) -> np.ndarray:
    """Python's lists and numbers have no dtype, so they take the input's if it can hold them."""
    if "float8" in wanted:
        return array
    dtype = np.dtype("float32" if wanted == "bfloat16" else wanted)
    if array.dtype.kind not in ("biufc" if dtype.kind == "c" else "biuf"):
        return array
    converted = array.astype(dtype)
    return converted if dtype.kind in "fc" or np.array_equal(converted, array) else array


def _round_to_bfloat16(array: np.ndarray) -> np.ndarray:
    bits = array.view(np.uint32).astype(np.uint64)
    nearest_even = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return np.where(np.isnan(array), 0x7FC0, nearest_even).astype(np.uint16)
