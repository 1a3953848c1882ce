"""The ways to run a model. Each is made ready first, so that it can be timed on an idle machine."""

import argparse
import copy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

import pumice
from bench.common import Row, median_ms, output_of, real_gpu, time_program
from bench.workload import Workload


@dataclass
class Ready:
    answer: np.ndarray
    time: Callable[[], Row]


def lowered(options: argparse.Namespace, workload: Workload, folder: Path, *, flags: bool) -> Path:
    archive, program = folder / "model.pt2", folder / ("best.pumice" if flags else "plain.pumice")
    if not archive.exists():
        torch.export.save(workload.export(), archive)
    if not program.exists():
        best = ["--target", options.target, "--precision", "fp16" if workload.halves else "fp32"]
        best.append("--require-gpu")
        output_of(options.pumice, "lower", archive, "-o", program, *(best if flags else []))
    return program


def pumice_in_c(
    options: argparse.Namespace, workload: Workload, folder: Path, *, flags: bool
) -> Ready:
    program, call = lowered(options, workload, folder, flags=flags), folder / "call.npz"
    np.savez(call, *(x.numpy() for x in workload.inputs))
    cache = ["--pipeline-cache", program.with_suffix(".cache")]
    output_of(options.pumice, "run", program, call, "-o", folder / "results", *cache)
    answer = np.load(folder / "results" / call.name)["output_0"]
    return Ready(answer, lambda: time_program(options.pumice, program, call))


def pumice_in_python(options: argparse.Namespace, workload: Workload, folder: Path) -> Ready:
    path = lowered(options, workload, folder, flags=True)
    program = pumice.load(path, pipeline_cache=path.with_suffix(".cache"))
    inputs = [x.numpy() for x in workload.inputs]
    device = real_gpu(program.device or "")
    return Ready(
        program(*inputs), lambda: {"ms": median_ms(lambda: program(*inputs)), "device": device}
    )


@torch.no_grad()
def pytorch(workload: Workload, _: Path, *, halves: bool, compiled: bool) -> Ready:
    """The whole call, copies included, as one CUDA graph."""
    halves &= workload.halves
    module = copy.deepcopy(workload.module).to("cuda", torch.half if halves else torch.float)
    for layer in module.modules():
        if halves and isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            layer.to(memory_format=torch.channels_last)

    def converted(x: Tensor) -> Tensor:
        layout = torch.channels_last if x.dim() == 4 else torch.preserve_format
        return x.to(torch.half, memory_format=layout) if halves and x.is_floating_point() else x

    def forward(*inputs: Tensor) -> Tensor:
        return module(*map(converted, inputs)).float()

    function = torch.compile(forward) if compiled else forward
    pinned = [x.pin_memory() for x in workload.inputs]
    answer = function(*(x.cuda() for x in pinned)).contiguous().cpu().pin_memory()

    def enqueue() -> None:
        answer.copy_(function(*(x.cuda(non_blocking=True) for x in pinned)), non_blocking=True)

    for _round in range(3):
        enqueue()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        enqueue()
    staging = [(to.numpy(), x.numpy()) for to, x in zip(pinned, workload.inputs, strict=True)]

    # The graph points into the function's weights.
    def call(_weights: object = function) -> None:
        for destination, source in staging:
            destination[...] = source
        graph.replay()
        torch.cuda.synchronize()

    call()
    facts = {"device": torch.cuda.get_device_name(), "version": f"PyTorch {torch.__version__}"}
    return Ready(answer.numpy().copy(), lambda: {"ms": median_ms(call)} | facts)
