"""Whether an input that Pumice blamed is valid after all, so that the fault is Pumice's own."""

import functools
import json
import multiprocessing
import os
import re
import resource

import numpy as np
import onnx
import onnxruntime
import torch
from torch._export.serde import serialize
from torch.utils._pytree import tree_leaves

SECONDS = 20
SPARE_BYTES = 1 << 30


def size_of(recorded):
    return (recorded.get("as_expr") or {"hint": recorded})["hint"]["as_int"]


def type_of(name, graph):
    recorded = graph["tensor_values"][name]
    dtype = serialize.deserialize_scalar_type(recorded["dtype"])
    return [size_of(size) for size in recorded["sizes"]], dtype


def value_of(argument, graph):
    """What a node's argument stands for, with zeros in each tensor."""
    ((kind, value),) = argument.items()
    if kind == "as_tensor":
        shape, dtype = type_of(value["name"], graph)
        return torch.zeros(shape, dtype=dtype)
    if kind == "as_tensors":
        return [value_of({"as_tensor": each}, graph) for each in value]
    if kind in ("as_optional_tensors", "as_sym_ints"):
        return [value_of(each, graph) for each in value]
    readers = {
        "as_optional_tensor": lambda: value_of(value, graph),
        "as_sym_int": lambda: value_of(value, graph),
        "as_name": lambda: size_of(graph["sym_int_values"][value]),
        "as_none": lambda: None,
        "as_float": lambda: float(value),
        "as_scalar_type": lambda: serialize.deserialize_scalar_type(value),
        "as_device": lambda: "cpu",
        "as_layout": lambda: torch.strided,
        "as_memory_format": lambda: torch.contiguous_format,
    }
    return readers[kind]() if kind in readers else value


def pytorch_runs_node(data, message):
    """The node that the message names runs alone, and gives what the archive records."""
    graphs = []
    json.loads(data, object_hook=lambda x: graphs.append(x) or x if "nodes" in x else x)
    name, op = re.search(r"node '(?:[^']*\.)?([^'.]*)' \(([^)]*)\)", message).groups()
    graph, node = next(
        (graph, node)
        for graph in graphs
        for node in graph["nodes"]
        if node.get("name") == name and node["target"].endswith(op)
    )
    function = functools.reduce(getattr, op.split("."), torch.ops)
    results = function(**{x["name"]: value_of(x["arg"], graph) for x in node["inputs"]})
    recorded = [value_of(output, graph) for output in node["outputs"]]
    return all(
        (real.shape, real.dtype) == (wanted.shape, wanted.dtype)
        for real, wanted in zip(tree_leaves(results), tree_leaves(recorded), strict=True)
        if torch.is_tensor(real) or torch.is_tensor(wanted)
    )


def onnx_runtime_runs(data, _):
    model = onnx.load_from_string(data)
    onnx.checker.check_model(model, full_check=True)
    stored = {tensor.name for tensor in model.graph.initializer}
    inputs = {
        port.name: np.ones(
            [
                x.dim_value if x.HasField("dim_value") else 2
                for x in port.type.tensor_type.shape.dim
            ],
            onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type),
        )
        for port in model.graph.input
        if port.name not in stored
    }
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"]).run(None, inputs)
    return True


ORACLES = {"Archive": pytorch_runs_node, "Onnx": onnx_runtime_runs}


def ask(oracle, path):
    """In a process of its own, since a damaged model can crash an oracle or fill the memory."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    used = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    resource.setrlimit(resource.RLIMIT_DATA, (4 * used + SPARE_BYTES,) * 2)
    is_valid = oracle(path.read_bytes(), path.with_suffix(".txt").read_text(errors="replace"))
    os._exit(0 if is_valid else 1)


def wrongly_blamed(fuzzer, folder):
    for path in sorted(folder.glob("*.input")):
        process = multiprocessing.get_context("fork").Process(
            None, ask, args=(ORACLES[fuzzer], path)
        )
        process.start()
        process.join(SECONDS)
        if process.exitcode == 0:
            yield path
        process.kill()
