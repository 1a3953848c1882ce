"""The methods that are being lowered together."""

import inspect
from dataclasses import dataclass
from typing import Any

from executorch.exir.backend import backend_api
from torch.export import ExportedProgram

from .._command import UsageError


@dataclass
class Methods:
    name: str
    """The one that is being partitioned."""
    programs: dict[str, ExportedProgram]
    """Each with its real weights."""
    partitioners: dict[str, Any]


def methods_being_lowered(partitioner: Any, given: ExportedProgram) -> Methods:
    """A partitioner is given one method, with fake weights.

    It cannot tell from that whether another method uses a buffer, and claiming such a buffer would
    leave the other's copy stale. ExecuTorch has no way to ask, so this reads the caller's frame.
    """
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals is not vars(backend_api):
        frame = frame.f_back
    known = frame.f_locals if frame is not None else {"edge_program": given}
    if "method_to_edge_program" in known:
        return Methods(
            known["method_name"], known["method_to_edge_program"], known["method_to_partitioner"]
        )
    if "edge_program" not in known:
        raise UsageError("this ExecuTorch partitions in a way that Pumice does not know; use 1.5.1")
    return Methods("forward", {"forward": known["edge_program"]}, {"forward": partitioner})
