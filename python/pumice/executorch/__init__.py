"""Pumice as a delegate of ExecuTorch. Importing this registers it with ExecuTorch's Python runtime.

lowered = to_edge_transform_and_lower(exported, partitioner=[PumicePartitioner()])
"""

from . import _installation

_installation.require_executorch()
_installation.register_backend()

from ._backend import PumiceBackend  # noqa: E402
from ._partitioner import PumicePartitioner  # noqa: E402
from ._verdicts import Refusal  # noqa: E402

__all__ = ["PumiceBackend", "PumicePartitioner", "Refusal"]
