"""Saves `torch-<version>.pt2` beside this file, with whichever PyTorch runs it."""

import sys
from pathlib import Path

import torch
from torch import nn
from torch.export import Dim

CALLS = [(torch.arange(2 * n).view(2, n) % 7,) for n in (4, 16, 1)]


class Tagger(nn.Module):
    """Has weights, state, a wrapper, a write through a view and a dynamic size."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding.from_pretrained(torch.arange(28.0).view(7, 4).sin())
        self.register_buffer("seen", torch.zeros(2, 4))

    def forward(self, ids):
        x = self.table(ids)
        with torch.no_grad():
            self.seen[1] += x.sum((0, 1)) / ids.shape[1]
        return (x @ self.seen.T).softmax(-1)


if __name__ == "__main__":
    shapes = ({1: Dim.DYNAMIC(max=16)},)
    program = torch.export.export(Tagger(), CALLS[0], dynamic_shapes=shapes)
    here = Path(__file__).resolve().parent
    for module in program.graph_module.modules():
        for node in module.graph.nodes:
            if trace := node.meta.get("stack_trace"):
                node.meta["stack_trace"] = trace.replace(f"{here}/", "").replace(sys.prefix, "")
    torch.export.save(program, here / f"torch-{torch.__version__.partition('+')[0]}.pt2")
