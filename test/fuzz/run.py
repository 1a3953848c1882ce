"""Runs one fuzzer of the `sanitize` preset, from seeds that are made afresh."""

import argparse
import contextlib
import io
import json
import os
import re
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn
from torch.export import Dim

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build-sanitize"
sys.path.append(str(ROOT / "test/e2e"))

from generated.trial import Skipped, draw_trial, export  # noqa: E402

GENERATED_ARCHIVES = 150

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
    yield from (ROOT / "test/e2e/archives").glob("*.pt2")


def generated_archives():
    for seed in range(GENERATED_ARCHIVES):
        with contextlib.suppress(Skipped):
            export(draw_trial(seed, ["generic"]), file := io.BytesIO())
            yield file


def without_metadata(fields):
    """Most of an archive's bytes, and so of a fuzzer's time, go to where each node came from."""
    return fields | {"metadata": {}} if "target" in fields else fields


def entries_of(archive, object_hook=None):
    """The JSON object that `Archive.cpp` takes."""
    with zipfile.ZipFile(archive) as entries:
        found = {
            name: json.loads(entries.read(name), object_hook=object_hook)
            if name.endswith(".json")
            else len(entries.read(name))
            for name in entries.namelist()
        }
    return json.dumps(found, separators=(",", ":")).encode()


def arrays():
    for array in (np.ones((2, 3), "f4"), np.ones((3, 2), ">i8").T, np.array("ab"), np.array(None)):
        np.save(file := io.BytesIO(), array)
        yield file.getvalue()


def texts():
    for test in (ROOT / "test/lit").rglob("*.test"):
        for piece in test.read_bytes().split(b"\n// -----\n"):
            yield re.sub(rb"(?m)^ *//.*\n", b"", piece)


def onnx_models():
    """The standard's conformance cases, then a model whose weights lie in the working folder."""
    for path in Path(onnx.__file__).parent.glob("backend/test/data/node/*/model.onnx"):
        yield path.read_bytes()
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
    "Archive": lambda: [
        *map(entries_of, archives()),
        *(entries_of(archive, without_metadata) for archive in generated_archives()),
    ],
    "Npy": arrays,
    "Onnx": onnx_models,
    "Program": lambda: map(Path.read_bytes, (ROOT / "test/runtime/programs").rglob("*.pumice")),
    "Sizes": lambda: map(str.encode, SIZES),
    "Text": texts,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fuzzer", choices=SEEDS)
    parser.add_argument("--seconds", type=int, default=300)
    options = parser.parse_args()
    program = BUILD / "bin" / f"fuzz-{options.fuzzer}"
    if not program.exists():
        parser.error("build it first: cmake --preset sanitize && cmake --build --preset sanitize")

    corpus = BUILD / "corpus" / options.fuzzer
    corpus.mkdir(parents=True, exist_ok=True)
    os.chdir(corpus.parent)
    for index, seed in enumerate(SEEDS[options.fuzzer]()):
        (corpus / f"seed{index}").write_bytes(seed)
    limits = [f"-max_total_time={options.seconds}", "-timeout=20", "-rss_limit_mb=4096"]
    os.execv(program, [program, corpus, *limits, f"-artifact_prefix={corpus}-"])


if __name__ == "__main__":
    main()
