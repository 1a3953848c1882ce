"""Builds ONNX files, and compares Pumice's answers with ONNX Runtime's."""

from dataclasses import dataclass

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from harness import assert_matches
from onnx import helper, numpy_helper

IR_VERSION = 10


def floats(*shape, dtype=np.float32):
    return np.random.default_rng(list(shape)).standard_normal(shape).astype(dtype)


def levels(*shape, dtype=np.uint8, low=0, high=256):
    return np.random.default_rng(list(shape)).integers(low, high, shape).astype(dtype)


def ints(*values):
    return np.array(values, np.int64)


@dataclass
class Fed:
    """An operand that the call gives. Its `free` axes are dynamic."""

    array: np.ndarray
    free: tuple = ()


def parse(text, opset=20, **weights):
    """A model from ONNX's own text form."""
    imports = f'"": {opset}, "com.microsoft": 1, "local": 1'
    model = onnx.parser.parse_model(f"<ir_version: {IR_VERSION}, opset_import: [{imports}]>{text}")
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    return model


def one_node(op, *operands, opset=20, outputs=1, **attributes):
    """A model and its call. An operand is a weight unless it is Fed; None leaves it out."""
    domain, _, name = op.rpartition(".")
    names = ["" if x is None else f"x{index}" for index, x in enumerate(operands)]
    results = [f"y{index}" for index in range(outputs)] if isinstance(outputs, int) else outputs
    graph = helper.make_graph(
        [helper.make_node(name, names, results, domain=domain, **attributes)],
        "graph",
        [],
        [onnx.ValueInfoProto(name=result) for result in results if result],
    )
    for name, x in zip(names, operands, strict=True):
        if isinstance(x, Fed):
            shape = [None if axis in x.free else size for axis, size in enumerate(x.array.shape)]
            dtype = helper.np_dtype_to_tensor_dtype(x.array.dtype)
            graph.input.append(helper.make_tensor_value_info(name, dtype, shape))
        elif x is not None:
            graph.initializer.append(numpy_helper.from_array(np.asarray(x), name))
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
    return model, [tuple(x.array for x in operands if isinstance(x, Fed))]


def save(pumice, model):
    onnx.save(model, path := pumice.folder / "model.onnx")
    return path


def runtime_results(path, calls):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [port.name for port in session.get_inputs()]
    answers = [session.run(None, dict(zip(names, call, strict=True))) for call in calls]
    return [[y for x in answer for y in (x if isinstance(x, list) else [x])] for answer in answers]


def check(pumice, model, calls, *flags, tolerance=1e-4):
    """Lowers a model or a file, and compares every call with ONNX Runtime."""
    path = save(pumice, model) if isinstance(model, onnx.ModelProto) else model
    expected = runtime_results(path, calls)
    lowered = pumice.lower(path, *flags)
    for number, (got, wanted) in enumerate(
        zip(pumice.run(lowered.program, calls), expected, strict=True)
    ):
        assert len(got) == len(wanted)
        for index, array in enumerate(wanted):
            name = f"output_{index}"
            assert_matches(got[name], array, tolerance, f"call {number}, {name}")
    return lowered
