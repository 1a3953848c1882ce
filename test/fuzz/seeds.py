"""The valid inputs from which each fuzzer starts."""

import io
import json
import multiprocessing
import re
import sys
import zipfile
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn
from torch.export import Dim

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "test/e2e"))

from generated.exported import export  # noqa: E402
from generated.graph import TRACED  # noqa: E402
from generated.grow import grow  # noqa: E402

GENERATED_ARCHIVES = 150
LARGEST_ONNX_SEED = 2000

SIZES = [
    "Add(Mul(Integer(2), Symbol('s0', positive=True, integer=True)), Integer(-1))",
    "FloorDiv(Max(Symbol('s1', integer=True), Integer(3)), Mod(Symbol('u0', integer=True), 4))",
    "TruncToInt(Mul(Float('1.5', precision=53), ToFloat(Symbol('s0', integer=True))))",
    "Piecewise(ExprCondPair(Integer(1), Equality(Symbol('zuf0'), 2)), ExprCondPair(2, true))",
    "CeilDiv(PowByNatural(2, Symbol('s1', integer=True)), ModularIndexing(7, 2, 3))",
    "L['x'].size()[0] % 2 == 0 and not 2 <= L['x'].size()[1] * L['options']['n'] < 77",
    "max(1, L['x'].stride()[0] // 3) != L['x'].storage_offset() or L['scale'] ** 2 > 1e-3",
    "math.floor(math.sqrt(L['x'].size()[1]) / 2) << 1 if L['options'].n & 1 else round(-2.5, 1)",
]


class Mutating(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(4)
        self.register_buffer("total", torch.zeros(2, 4))

    def forward(self, x, pair, *, count):
        x[:, 1:3].t().mul_(pair[0].sum())
        with torch.no_grad():
            self.total[0].add_(x.unbind(1)[0].sum())
        return self.norm(x).view(-1, 2).split(1, 1)[1] + count, pair[1]


class Branching(nn.Module):
    def forward(self, x, y):
        chosen = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
        scale = 2 if y.shape[0] % 3 == 0 else 3
        return chosen[chosen > 0].sort()[0] * x.max().item(), y * scale


class Spectral(nn.Module):
    def forward(self, x):
        with torch.autocast("cpu"):
            square = x @ x
        return (torch.fft.rfft(x) * 2j).abs(), x.clone().as_strided((2, 2), (1, 2)).zero_(), square


def archives():
    x, rows = torch.randn(3, 4), Dim("rows", max=9)
    exports = [
        (Mutating(), (x, (x + 1, "text")), {"count": 3}, ({0: rows}, (None, None), Dim.DYNAMIC)),
        (Branching(), (x, torch.randn(6)), {}, ({0: rows}, {0: Dim.AUTO})),
        (Spectral(), (torch.randn(4, 4),), {}, None),
    ]
    for module, arguments, keywords, sizes in exports:
        exported = torch.export.export(module.eval(), arguments, keywords, dynamic_shapes=sizes)
        for program in (exported, exported.run_decompositions()):
            torch.export.save(program, file := io.BytesIO())
            yield file


def generated_archive(seed):
    graph = grow(seed, has_real_sizes=False, is_exported=True)
    program = export(graph, TRACED, bounds=None, learned=(), decomposes=seed % 4 == 0)
    torch.export.save(program, file := io.BytesIO())
    return file


def generated_archives():
    """PyTorch cannot export some graphs, and crashes on a few."""
    seeds = iter(range(GENERATED_ARCHIVES))
    while True:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            for seed in seeds:
                archive = pool.submit(generated_archive, seed)
                if isinstance(archive.exception(), BrokenExecutor):
                    break
                if not archive.exception():
                    yield archive.result()
            else:
                return


def without_metadata(fields):
    """Most of an archive's bytes, and so of a fuzzer's time, go to where each node came from."""
    if "module_call_graph" in fields:
        return fields | {"module_call_graph": fields["module_call_graph"][:1], "metadata": {}}
    return fields | {"metadata": {}} if "target" in fields else fields


def compact(document):
    return json.dumps(document, separators=(",", ":")).encode()


def entries_of(archive, object_hook=None):
    """The JSON object that `Archive.cpp` takes."""
    with zipfile.ZipFile(archive) as entries:
        found = {
            name: json.loads(entries.read(name), object_hook=object_hook)
            if name.endswith(".json")
            else len(entries.read(name))
            for name in entries.namelist()
        }
    return compact(found)


def nodes_alone(entries):
    """An archive for each node that reads only tensors. It is read ten times as fast as a graph."""
    program = next(x for name, x in json.loads(entries).items() if "models/" in name)
    graph = program["graph_module"]["graph"]

    def tensors_in(arguments):
        names = re.findall(r'{"name": "([^"]*)"}', json.dumps(arguments))
        return {name: {"as_tensor": {"name": name}} for name in names}

    def with_plain_sizes(fields):
        size = fields.get("as_expr", {"expr_str": "Symbol('s"})
        return fields if size["expr_str"].startswith("Symbol('s") else size["hint"] or {"as_int": 2}

    for node in graph["nodes"]:
        if re.search('"as_name"|"as_graph"', json.dumps(node)):
            continue
        inputs, outputs = tensors_in(node["inputs"]), tensors_in(node["outputs"])
        types = json.dumps({name: graph["tensor_values"][name] for name in inputs | outputs})
        alone = {
            "inputs": [*inputs.values()],
            "outputs": [*outputs.values()],
            "nodes": [node],
            "tensor_values": json.loads(types, object_hook=with_plain_sizes),
        }
        signature = {
            "input_specs": [{"user_input": {"arg": x}} for x in inputs.values()],
            "output_specs": [{"user_output": {"arg": x}} for x in outputs.values()],
        }
        module = {"graph": alone, "signature": signature, "module_call_graph": []}
        kept = {key: program[key] for key in ("range_constraints", "schema_version")}
        yield node["target"], compact({"models/model.json": {"graph_module": module, **kept}})


def archive_seeds():
    written = [entries_of(archive, without_metadata) for archive in archives()]
    generated = [entries_of(archive, without_metadata) for archive in generated_archives()]
    by_operator = dict(pair for entries in written + generated for pair in nodes_alone(entries))
    with_metadata = map(entries_of, (ROOT / "test/e2e/archives").glob("*.pt2"))
    return [*written, *with_metadata, *generated[::8], *by_operator.values()]


def arrays():
    for array in (np.ones((2, 3), "f4"), np.ones((3, 2), ">i8").T, np.array("ab"), np.array(None)):
        np.save(file := io.BytesIO(), array)
        yield file.getvalue()


def texts():
    for test in (ROOT / "test/lit").rglob("*.test"):
        for piece in test.read_bytes().split(b"\n// -----\n"):
            yield re.sub(rb"(?m)^ *//.*\n", b"", piece)


def with_small_inputs_stored(path):
    """A case's shapes, axes and scales are inputs, where a real model would hold them."""
    model = onnx.load(path)
    for index, port in list(enumerate(model.graph.input))[1:]:
        file = path.parent / f"test_data_set_0/input_{index}.pb"
        if port.type.HasField("tensor_type") and file.exists() and file.stat().st_size < 128:
            model.graph.initializer.append(onnx.load_tensor(file))
            model.graph.initializer[-1].name = port.name
    return model.SerializeToString()


def onnx_models():
    """The standard's conformance cases, then a model whose weights lie in the working folder."""
    for path in Path(onnx.__file__).parent.glob("backend/test/data/node/*/model.onnx"):
        if path.stat().st_size < LARGEST_ONNX_SEED:
            yield with_small_inputs_stored(path)
    model = onnx.parser.parse_model(
        '<opset_import: ["": 20, "local": 1]> g (float[n] x) => (y) { y = local.F(x, w) }'
        '<domain: "local", opset_import: ["": 20]> F (a, b) => (c) { c = Add(a, b) }'
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(4, "f4"), "w"))
    Path("weights.bin").unlink(missing_ok=True)
    external = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    onnx.save(model, "input.onnx", **external)
    yield Path("input.onnx").read_bytes()


SEEDS = {
    "Archive": archive_seeds,
    "Npy": arrays,
    "Onnx": onnx_models,
    "Program": lambda: map(Path.read_bytes, (ROOT / "test/runtime/programs").rglob("*.pumice")),
    "Sizes": lambda: map(str.encode, SIZES),
    "Text": texts,
}
