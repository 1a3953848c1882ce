"""Compiles `torch.export` models ahead of time, and runs them on any Vulkan GPU.

program = pumice.lower(exported_program, target="android", precision="fp16")
program.save("model.pumice")
answer = pumice.load("model.pumice")(x)
"""

from . import language
from ._command import UnsupportedError, UsageError
from ._device_tensor import DeviceTensor
from ._diff import Diff, diff
from ._entry_point import Port
from ._explain import Explanation, explain
from ._lower import Options, lower
from ._native import Error
from ._native import version as __version__
from ._program import Program, load
from ._session import Memory, PendingCall, Traffic
from ._verify import Call, Comparison, Verification, verify

__all__ = [
    "Call",
    "Comparison",
    "DeviceTensor",
    "Diff",
    "Error",
    "Explanation",
    "Memory",
    "Options",
    "PendingCall",
    "Port",
    "Program",
    "Traffic",
    "UnsupportedError",
    "UsageError",
    "Verification",
    "__version__",
    "diff",
    "explain",
    "language",
    "load",
    "lower",
    "verify",
]
