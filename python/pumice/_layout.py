"""Inputs whose layout in memory, and not only their values, decides PyTorch's answer."""

from typing import Any

import numpy as np

from . import _values
from ._native import Error


def check_layout(port: dict[str, Any], value: Any) -> None:
    """Refuses a tensor that is laid out unlike the export's example, where that matters."""
    order = port["memory_order"]
    if order is None:
        return
    is_like_example = order == sorted(order)
    if _values.is_torch(value) and value.dim() == len(order):
        is_like_example = value.permute(order).is_contiguous()
        is_like_example &= port["storage_offset"] in (-1, value.storage_offset())
    elif isinstance(value, np.ndarray) and value.ndim == len(order):
        is_like_example = value.transpose(order).flags.c_contiguous
    if not is_like_example:
        raise Error(
            f"the input {port['name']!r} is laid out in memory unlike the export's example, and "
            "the model's result depends on that, through as_strided or a write to a reshaped "
            f"tensor. Pass a dense copy whose axes lie in the order {order}, or export with an "
            "example like this one."
        )
