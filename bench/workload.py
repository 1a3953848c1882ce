from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram


@dataclass
class Workload:
    module: nn.Module
    inputs: tuple[Tensor, ...]
    # False where rounding would change what is chosen or heard. Every runner then keeps float32.
    halves: bool = True
    # With dynamic sizes, Pumice compiles for a range and is timed at the size of `inputs`.
    example: tuple[Tensor, ...] | None = None
    dynamic_shapes: Any = None

    def export(self) -> ExportedProgram:
        example = self.example or self.inputs
        return torch.export.export(self.module, example, dynamic_shapes=self.dynamic_shapes)
