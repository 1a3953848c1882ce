"""Results that stay on the device."""

from typing import Any

import numpy as np

from . import _native, _values


class DeviceTensor:
    """A result of `Program.on_device`, and an input for any program on the same device."""

    def __init__(self, native: _native.Tensor, as_torch: bool) -> None:
        self._native = native
        # Whether it came from torch tensors, so that results computed from it are such too.
        self._as_torch = as_torch

    @property
    def dtype(self) -> str:
        """PyTorch's name, such as "float32"."""
        return self._native.dtype()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._native.shape())

    def numpy(self) -> np.ndarray:
        """A copy in host memory. NumPy has no bfloat16, so that becomes float32."""
        return np.asarray(_values.decode_tensor(self._native.read(), as_torch=False))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a tensor on the device has no view in host memory")
        return np.asarray(self.numpy(), dtype)

    def __repr__(self) -> str:
        return f"<pumice.DeviceTensor {self.dtype}{list(self.shape)}>"
