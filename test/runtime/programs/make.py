"""Writes small programs with their calls and PyTorch's results: make.py FOLDER

Every later runtime must run the programs of each released format version, so a folder is never
written again after its release. Until then, write it afresh whenever the format breaks it.
"""

import copy
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch._higher_order_ops.while_loop import while_loop
from torch.export import Dim

sys.path.append(str(Path(__file__).parents[2] / "e2e"))
from harness import Holder, eager_results, to_array


class Layers(nn.Module):
    """Any number of independent rows, whose widths need padding or do not."""

    def __init__(self):
        super().__init__()
        self.first, self.norm = nn.Linear(6, 16), nn.LayerNorm(16)
        self.second, self.third = nn.Linear(16, 8), nn.Linear(8, 5)

    def forward(self, x):
        hidden = self.second(self.norm(self.first(x).relu())).tanh()
        return self.third(hidden).softmax(-1), hidden


class Pictures(nn.Module):
    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList(
            nn.Conv2d(max(3, 8 * min(i, 1)), 8, 3, padding=1) for i in range(3)
        )

    def forward(self, image):
        skip = self.convs[0](image).relu()
        return (self.convs[2](self.convs[1](skip).relu()) + skip).mean((2, 3))


class Tally(nn.Module):
    """Keeps state, and fails on an index out of range."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(10, 6)
        self.register_buffer("total", torch.arange(6.0))

    def forward(self, ids):
        self.total.add_(self.table(ids).sum(0))
        return self.total * 2


class Steps(nn.Module):
    """A size that depends on data, a branch, a loop, Python values and a mutated input."""

    def forward(self, x, count, scale):
        positive = x[x > 0]
        chosen = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
        _, doubled = while_loop(
            lambda i, _: i < 3, lambda i, y: (i + 1, y * 2), (torch.tensor(0), chosen)
        )
        x.mul_(scale)
        return positive.cumsum(0), doubled + count, count * 2


class Primitives(nn.Module):
    """Each kind of CPU kernel, and state on the host."""

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(6, 4)
        self.register_buffer("calls", torch.zeros(1, dtype=torch.int64))

    def forward(self, x, ids):
        self.calls.add_(1)
        ordered, order = self.linear(x).erf().sort(-1)
        spread = torch.zeros(5, 4).index_add(0, ids, ordered.cumsum(-1))
        return spread.amax(-1), order + self.calls, x > 0, x


class Features(nn.Module):
    """Relies on an optional feature of its target to keep infinities and NaNs."""

    def forward(self, x, y):
        return (x * y).isnan(), (x + y).isinf()


def note(notebook, x):
    return notebook.memory.add_(notebook.encode(x).mean(0)) * 2


def ponder(notebook, x, rounds):
    """Its rows are independent, and its result can be its next input."""
    start = (torch.tensor(0), notebook.adapter(notebook.encode(x) + notebook.memory))
    return while_loop(
        lambda i, _: i < rounds, lambda i, y: (i + 1, notebook.adapter(y).tanh()), start
    )[1]


def export(path, module, call, shapes):
    exported = torch.export.export(*copy.deepcopy((module.eval(), call)), dynamic_shapes=shapes)
    # Source lines would put this machine's paths into the program's messages.
    for graph in exported.graph_module.modules():
        for node in graph.graph.nodes if hasattr(graph, "graph") else ():
            node.meta.pop("stack_trace", None)
    torch.export.save(exported, path)


def write(folder, module, calls, shapes, *flags):
    folder.mkdir(parents=True)
    with tempfile.NamedTemporaryFile(suffix=".pt2") as archive:
        export(archive.name, module, calls[0], shapes)
        lower = ["pumice", "lower", archive.name, "-o", folder / "program.pumice", *flags]
        subprocess.run(lower, check=True)
    for index, (call, results) in enumerate(zip(calls, eager_results(module, calls), strict=True)):
        np.savez(folder / f"call{index}.npz", *map(to_array, call))
        np.savez(folder / f"expected{index}.npz", **results)


def write_notebook(folder, *flags):
    """Two entry points that share state, with a loop and an adapter that can be replaced."""
    folder.mkdir(parents=True)
    shared = {"encode": nn.Linear(6, 6).requires_grad_(False), "memory": torch.arange(6.0) / 6}
    adapter, other = (nn.Linear(6, 6).requires_grad_(False) for _ in range(2))
    noting, pondering = Holder(note, **shared), Holder(ponder, **shared, adapter=adapter)
    x, rounds, rows = torch.randn(40, 6), torch.tensor(2), {0: Dim("rows", max=64)}
    with tempfile.TemporaryDirectory() as work:
        export(f"{work}/note.pt2", noting, (x,), ((rows,),))
        export(f"{work}/ponder.pt2", pondering, (x, rounds), ((rows, None),))
        models = [f"{name}={work}/{name}.pt2" for name in ("note", "ponder")]
        lower = ["pumice", "lower", *models, "--replaceable", "adapter", *flags]
        subprocess.run([*lower, "-o", folder / "program.pumice"], check=True)

    def call(index, module, *arguments):
        np.savez(folder / f"call{index}.npz", *arguments)
        np.savez(folder / f"expected{index}.npz", output_0=(result := module(*arguments)))
        return result

    for name, layer in (("first", adapter), ("other", other)):
        np.savez(folder / f"{name}-weights.npz", **layer.state_dict(prefix="adapter."))
    (folder / "entry-points").write_text("note ponder ponder note ponder\n")
    with torch.compiler.set_stance("force_eager"):
        call(0, noting, torch.randn(3, 6))
        call(2, pondering, call(1, pondering, x, rounds), rounds)
        adapted = Holder(ponder, **shared, adapter=other)(x, rounds)
        np.savez(folder / "expected1-other-weights.npz", output_0=adapted)
        call(3, noting, torch.randn(50, 6))
        call(4, pondering, x[:1], torch.tensor(0))


def save_state_after_first_call(folder, *flags):
    with tempfile.TemporaryDirectory() as results:
        run = ["pumice", "run", folder / "program.pumice", folder / "call0.npz", "-o", results]
        subprocess.run([*run, *flags, "--save-state", folder / "after0.state"], check=True)


def main(root):
    torch.manual_seed(0)
    rows = {0: Dim("rows", max=40)}
    calls = [(torch.randn(size, 6),) for size in (96, 1, 7)]
    write(root / "layers", Layers(), calls, [{0: Dim.DYNAMIC}], "--storage", "buffer")
    calls = [(torch.randn(1, 3, 9, size),) for size in (10, 31)]
    write(root / "pictures", Pictures(), calls, [{3: Dim("w", max=32)}], "--storage", "texture")
    calls = [(torch.randint(10, (size,)),) for size in (4, 1, 9)]
    write(root / "tally", Tally(), calls, [rows])
    calls = [(torch.randn(9) + shift, count, 0.5) for shift, count in ((1, 3), (-1, 8), (-9, 2))]
    write(root / "steps", Steps(), calls, [None, Dim.DYNAMIC, None], "--cpu-op", "aten.cumsum")
    calls = [(torch.randn(size, 6), torch.randint(5, (size,))) for size in (3, 11)]
    write(root / "primitives", Primitives(), calls, [rows, rows], "--cpu-only")
    for stateful in ("tally", "primitives"):
        save_state_after_first_call(root / stateful)
    with tempfile.TemporaryDirectory() as folder:
        target = Path(folder) / "preserving.json"
        target.write_text('{"features": ["shaderSignedZeroInfNanPreserveFloat32"]}')
        calls = [(torch.tensor([0.0, 1.0, 2.0]), torch.tensor([torch.inf, torch.inf, 3.0]))]
        write(root / "features", Features(), calls, None, "--target", target)
    for name, flags in (("notebook", ["--require-gpu"]), ("notebook-cpu", ["--cpu-only"])):
        write_notebook(root / name, *flags)
        save_state_after_first_call(root / name, "--entry-point", "note")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
