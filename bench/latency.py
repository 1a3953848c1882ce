"""The time of one call in fp16, from inputs in host memory to fp32 outputs in host memory."""

import argparse
import copy
import functools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from bench.common import Row, chosen, median_ms, output_of, real_gpu, row_of, time_program
from bench.models import CNNS, WORKLOADS, Workload

Timed = tuple[Row, np.ndarray]


def time_pumice(options: argparse.Namespace, workload: Workload, folder: Path) -> Timed:
    archive, program, call = folder / "model.pt2", folder / "model.pumice", folder / "call.npz"
    torch.export.save(workload.export(), archive)
    np.savez(call, *(x.numpy() for x in workload.inputs))
    flags = ["--target", options.target, "--precision", "fp16", "--require-gpu"]
    output_of(options.pumice, "lower", archive, "-o", program, *flags)
    output_of(options.pumice, "run", program, call, "-o", folder / "results")
    answer = np.load(folder / "results" / call.name)["output_0"]
    return time_program(options.pumice, program, call), answer


@torch.no_grad()
def time_pytorch(workload: Workload, _: Path, *, captured: bool, compiled: bool) -> Timed:
    torch.backends.cudnn.benchmark = True
    torch.compiler.reset()
    module = copy.deepcopy(workload.module).to(
        "cuda", torch.half, memory_format=torch.channels_last
    )

    def to_half(x: Tensor) -> Tensor:
        layout = torch.channels_last if x.dim() == 4 else torch.preserve_format
        return x.to(torch.half, memory_format=layout) if x.is_floating_point() else x

    def forward(*inputs: Tensor) -> Tensor:
        return module(*map(to_half, inputs)).float()

    function = torch.compile(forward) if compiled else forward
    pinned = [x.pin_memory() for x in workload.inputs]
    answer = function(*(x.cuda() for x in pinned)).cpu().pin_memory()

    def enqueue() -> None:
        answer.copy_(function(*(x.cuda(non_blocking=True) for x in pinned)), non_blocking=True)

    for _round in range(3):
        enqueue()
    graph = torch.cuda.CUDAGraph()
    if captured:
        with torch.cuda.graph(graph):
            enqueue()
    submit = graph.replay if captured else enqueue
    staging = [(to.numpy(), x.numpy()) for to, x in zip(pinned, workload.inputs, strict=True)]

    def call() -> None:
        for destination, source in staging:
            destination[...] = source
        submit()
        torch.cuda.synchronize()

    row = {"ms": median_ms(call), "device": torch.cuda.get_device_name()}
    return row | {"version": f"PyTorch {torch.__version__}"}, answer.numpy()


def time_ncnn(workload: Workload, folder: Path) -> Timed:
    import ncnn
    import pnnx

    pnnx.export(workload.module, str(folder / "model.pt"), workload.inputs, check_trace=False)
    index = ncnn.get_default_gpu_index()
    device = real_gpu(ncnn.get_gpu_info(index).device_name() if index >= 0 else "")
    image = workload.inputs[0][0].numpy()
    with ncnn.Net() as net:
        net.opt.use_vulkan_compute = True
        net.set_vulkan_device(index)
        failed = net.load_param(str(folder / "model.ncnn.param"))
        if failed or net.load_model(str(folder / "model.ncnn.bin")):
            raise RuntimeError("ncnn could not load the model")
        # ncnn falls back without a word, so ask it what it will do.
        layers = net.layers()
        if not net.opt.use_vulkan_compute or not all(layer.support_vulkan for layer in layers):
            raise RuntimeError("ncnn keeps a layer on the CPU")

        def call() -> np.ndarray:
            with net.create_extractor() as extractor:
                extractor.input("in0", ncnn.Mat(image))
                return np.array(extractor.extract("out0")[1])

        # Its first seconds on a device are much slower than the rest.
        row = {"ms": median_ms(call, seconds=6), "device": device}
        return row | {"version": f"ncnn {ncnn.__version__}"}, call()[None]


def with_error(
    runner: Callable[[Workload, Path], Timed], workload: Workload, expected: np.ndarray
) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        row, answer = runner(workload, Path(folder))
    return row | {"error": float(np.linalg.norm(answer - expected) / np.linalg.norm(expected))}


def measure(options: argparse.Namespace) -> Iterator[Row]:
    runners: dict[str, Callable[[Workload, Path], Timed]] = {
        "pumice": functools.partial(time_pumice, options),
        "eager": functools.partial(time_pytorch, captured=False, compiled=False),
        "cuda-graphs": functools.partial(time_pytorch, captured=True, compiled=False),
        "compile": functools.partial(time_pytorch, captured=True, compiled=True),
        "ncnn": time_ncnn,
    }
    for name in chosen(WORKLOADS, options.models):
        torch.manual_seed(0)
        workload = WORKLOADS[name]()
        with torch.no_grad():
            expected = workload.module(*workload.inputs).numpy()
        for peer in chosen(runners, options.peers):
            only_pumice = workload.dynamic_shapes is not None and peer != "pumice"
            if not only_pumice and (peer != "ncnn" or name in CNNS):
                yield row_of(name, peer, with_error, runners[peer], workload, expected)
