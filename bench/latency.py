"""The time of one call, from inputs in host memory to float32 outputs in host memory."""

import argparse
import contextlib
import copy
import functools
import multiprocessing
import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from threading import Barrier
from typing import Any

import numpy as np
import torch

from bench import runners
from bench.common import Row, chosen, row_of
from bench.models import WORKLOADS
from bench.workload import Workload

Runner = Callable[[Workload, Path], runners.Ready]
# cuDNN times its algorithms while these are made ready.
NEED_AN_IDLE_GPU = ("cuda-graphs", "cuda-graphs-fp32")


def runners_for(options: argparse.Namespace) -> dict[str, Runner]:
    return {
        "pumice": functools.partial(runners.pumice_in_c, options, flags=True),
        "pumice-python": functools.partial(runners.pumice_in_python, options),
        "cuda-graphs": functools.partial(runners.pytorch, halves=True, compiled=False),
        "compile": functools.partial(runners.pytorch, halves=True, compiled=True),
        "pumice-plain": functools.partial(runners.pumice_in_c, options, flags=False),
        "cuda-graphs-fp32": functools.partial(runners.pytorch, halves=False, compiled=False),
    }


@torch.no_grad()
def prepare(
    options: argparse.Namespace, name: str, folder: Path, gpu: Any
) -> tuple[list[Row], dict[str, runners.Ready]]:
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
    workload = WORKLOADS[name]()
    with gpu:
        reference = copy.deepcopy(workload.module).cuda()
        expected = reference(*(x.cuda() for x in workload.inputs)).cpu().numpy()
    all_runners, ready = runners_for(options), {}

    def make_ready(peer: str) -> Row:
        with gpu if peer in NEED_AN_IDLE_GPU else contextlib.nullcontext():
            ready[peer] = all_runners[peer](workload, folder)
        difference = np.linalg.norm(ready[peer].answer - expected)
        return {"error": float(difference / np.linalg.norm(expected))}

    peers = chosen(all_runners, options.peers)
    return [row_of(name, peer, make_ready, peer) for peer in peers], ready


def measure_model(options: argparse.Namespace, name: str, others: Barrier, gpu: Any) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        try:
            rows, ready = prepare(options, name, Path(folder), gpu)
        finally:
            others.wait()
        with gpu:
            return [
                row
                if "failure" in row
                else row | row_of(name, row["peer"], ready[row["peer"]].time)
                for row in rows
            ]


def measure(options: argparse.Namespace) -> Iterator[Row]:
    """Prepares a model on each core, and then times those one after another."""
    context = multiprocessing.get_context("spawn")
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    wanted, cores = chosen(WORKLOADS, options.models), len(os.sched_getaffinity(0))
    for names in (wanted[at : at + cores] for at in range(0, len(wanted), cores)):
        with context.Manager() as manager, ProcessPoolExecutor(len(names), context) as pool:
            shared = manager.Barrier(len(names)), manager.Lock()
            for job in [pool.submit(measure_model, options, name, *shared) for name in names]:
                yield from job.result()
