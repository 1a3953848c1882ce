"""The time and memory that it takes to compile an exported model."""

import argparse
import functools
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch

from bench.common import Row, chosen, output_of, row_of
from bench.models import WORKLOADS, minilm

HERE = Path(__file__).parent
COMPARED = ("resnet50", "vit_b_16", "minilm")
MODELS = {name: WORKLOADS[name] for name in COMPARED} | {
    "minilm_x10": functools.partial(minilm, 60)
}
ROUNDS = 3


def usage_of(*command: object) -> tuple[Row, str]:
    """Runs a command from a small process, since a child inherits its parent's peak memory."""
    *output, usage = output_of(sys.executable, HERE / "usage.py", *command).splitlines()
    return json.loads(usage), "\n".join(output)


def lower_with_pumice(options: argparse.Namespace, archive: Path) -> Row:
    command = [options.pumice, "lower", archive, "-o", archive.with_suffix(".pumice")]
    rounds = [usage_of(*command)[0] for _ in range(ROUNDS)]
    return sorted(rounds, key=lambda usage: usage["cpu_seconds"])[ROUNDS // 2]


def lower_with_executorch(options: argparse.Namespace, archive: Path) -> Row:
    usage, output = usage_of(options.executorch_python, HERE / "executorch_lower.py", archive)
    return {"peak_mb": usage["peak_mb"], **json.loads(output.splitlines()[-1])}


def measure(options: argparse.Namespace) -> Iterator[Row]:
    runners = {"pumice": lower_with_pumice, "executorch": lower_with_executorch}
    for name in chosen(MODELS, options.models):
        torch.manual_seed(0)
        workload = MODELS[name]()
        weights_mb = sum(tensor.nbytes for tensor in workload.module.parameters()) / 1e6
        with tempfile.TemporaryDirectory() as folder:
            archive = Path(folder) / "model.pt2"
            torch.export.save(workload.export(), archive)
            for peer in chosen(runners if name in COMPARED else ["pumice"], options.peers):
                yield row_of(name, peer, runners[peer], options, archive) | {
                    "weights_mb": weights_mb
                }
