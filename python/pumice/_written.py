"""Inputs that the model changes in place. All is checked before the call, which may move state."""

import sys
from types import SimpleNamespace
from typing import Any

import numpy as np

from . import _values
from ._device_tensor import DeviceTensor
from ._native import Error

# How hard NumPy tries to prove that two strided arrays share no element.
OVERLAP_WORK = 100_000


def destination_of(value: Any, name: str) -> Any:
    """What takes the input's new value: the value itself, or an array that views its memory."""
    problem = None
    if _values.is_torch(value):
        if value.is_inference() and not sys.modules["torch"].is_inference_mode_enabled():
            problem = "is an inference tensor outside inference mode"
    elif isinstance(value, list):
        if not _is_all_lists(value):
            problem = "holds something other than lists and numbers"
    elif not isinstance(value, DeviceTensor):
        view = _values.to_numpy(value)
        if view is not value and view.size and not _overlap(view, _values.to_numpy(value)):
            problem = f"is a {type(value).__name__}, which has no memory to change"
        elif not view.flags.writeable:
            problem = "is read-only"
        value = view
    if (memory := _memory_of(value)) is not None and _repeats_elements(memory):
        problem = "has elements that share memory"
    if problem:
        raise Error(
            f"the model changes the input {name!r} in place, but it {problem}. "
            "Pass an array of its own that can be written."
        )
    return value


def refuse_sharing(names: list[str], values: list[Any], written: int) -> None:
    """In PyTorch the other input sees the change, and in the exported graph it does not."""
    changed = _memory_of(values[written])
    for index, value in enumerate(values):
        if index == written:
            continue
        memory = None if changed is None else _memory_of(value)
        if value is values[written] or _overlap(changed, memory):
            raise Error(
                f"the inputs {names[written]!r} and {names[index]!r} share memory, and the model "
                f"changes {names[written]!r} in place. Pass a copy for one of them."
            )


def assign(destination: Any, value: Any) -> None:
    if isinstance(destination, DeviceTensor):
        destination._native = value._native
    elif _values.is_torch(destination):
        destination.detach().copy_(value)
    elif isinstance(destination, list):
        _assign_list(destination, _values.to_numpy(value).tolist())
    else:
        destination[...] = _values.to_numpy(value)


def _is_all_lists(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_is_all_lists, value))
    return isinstance(value, int | float | np.generic)


def _assign_list(destination: list[Any], values: list[Any]) -> None:
    for index, value in enumerate(values):
        if isinstance(value, list):
            _assign_list(destination[index], value)
        else:
            destination[index] = value


def _memory_of(value: Any) -> np.ndarray | None:
    """An array at the value's addresses, which may be a GPU's: never read its elements."""
    if isinstance(value, DeviceTensor | list | tuple | str | int | float | None):
        return None
    if not _values.is_torch(value):
        return _values.to_numpy(value)
    if not value.numel():
        return None
    size = value.element_size()
    interface = {
        "version": 3,
        "typestr": f"|V{size}",
        "data": (value.data_ptr(), True),
        "shape": tuple(value.shape),
        "strides": tuple(stride * size for stride in value.stride()),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _overlap(first: np.ndarray | None, second: np.ndarray | None) -> bool:
    if first is None or second is None:
        return False
    return bool(np.may_share_memory(first, second, max_work=OVERLAP_WORK))


def _repeats_elements(array: np.ndarray) -> bool:
    """False if each axis steps over all that the shorter-stepping ones span."""
    span = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < span:
            return array.size > 0
        span += stride * (size - 1)
    return False
