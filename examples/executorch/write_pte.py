"""Writes the bundled digit reader as a .pte file, with Pumice as its delegate."""

import argparse
from pathlib import Path

import torch
from executorch.exir import to_edge_transform_and_lower

from pumice.executorch import PumicePartitioner

MODEL = Path(__file__).resolve().parents[1] / "digits" / "digits.pt2"


def write(output: Path) -> None:
    partitioner = PumicePartitioner(require_gpu=True)
    lowered = to_edge_transform_and_lower(torch.export.load(MODEL), partitioner=[partitioner])
    output.write_bytes(lowered.to_executorch().buffer)
    print(partitioner.summary())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", nargs="?", type=Path, default=Path("digits.pte"))
    write(parser.parse_args().output)
