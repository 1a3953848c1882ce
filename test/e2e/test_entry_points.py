"""Several models in one program. `pumice` is the command, and `package` the Python module."""

import copy
import json
import re

import numpy as np
import pytest
import torch
from harness import assert_matches
from torch import nn, randn
from torch.export import Dim, export
from torch.testing import assert_close

import pumice as package

WIDTH = 128
WEIGHT_BYTES = 4 * WIDTH * WIDTH


class Part(nn.Module):
    """A function of shared layers and buffers."""

    def __init__(self, function, **members):
        super().__init__()
        self.function = function
        for name, member in members.items():
            if isinstance(member, nn.Module):
                self.add_module(name, member.requires_grad_(False))
            else:
                self.register_buffer(name, member)

    def forward(self, x):
        return self.function(self, x)


def exported(module, x, sizes=None):
    return export(copy.deepcopy(module), (x,), dynamic_shapes=sizes and (sizes,))


def reader_and_asker():
    members = {"layer": nn.Linear(WIDTH, WIDTH), "memory": torch.zeros(WIDTH, WIDTH)}
    read = Part(lambda m, x: m.memory.add_(m.layer(x)).sum(0), **members)
    ask = Part(lambda m, x: m.layer(x) @ m.memory.T, **members)
    return read, ask


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"storage": "texture"},
        {"precision": "fp16"},
        {"cpu_only": True},
        {"cpu_ops": ["aten.add", "aten.sum"]},
    ],
    ids=str,
)
def test_entry_points_share_weights_and_state(tmp_path, options):
    read, ask = reader_and_asker()
    document, query = randn(WIDTH, WIDTH), randn(3, WIDTH)
    parts = {"read": exported(read, document), "ask": exported(ask, query)}
    package.lower(parts, **options).save(tmp_path / "both.pumice")
    # The header gives the size of the file, and where its data starts.
    start, end = np.fromfile(tmp_path / "both.pumice", "<u8", count=2, offset=24)
    assert end - start < (0.6 if "precision" in options else 1.1) * WEIGHT_BYTES

    program = package.load(tmp_path / "both.pumice")
    tolerance = 1e-2 if "precision" in options else 1e-4

    def check(name, module, x):
        assert_matches(program[name](x).numpy(), module(x).numpy(), tolerance)

    for _ in range(2):
        check("ask", ask, query)
        check("read", read, document)
    saved = program.save_state()
    program.reset_state()
    assert not program["ask"](query).any()
    program["read"].restore_state(saved)
    check("ask", ask, query)
    assert not program.fork()["ask"](query).any()


def test_states_that_entry_points_hold_in_part_stay_apart():
    """With four bindings, a kernel of so many states would have neighbours share one."""
    members = {name: torch.rand(5, 7) for name in "abcde"}
    parts = {
        "all": Part(lambda m, x: m.a.add_(m.b * m.c * m.d * m.e * x) * 1, **members),
        "some": Part(lambda m, x: m.e.mul_(x) + m.c.sub_(m.a) + m.b.add_(1), **members),
        "swap": Part(lambda m, x: m.d.copy_(m.b * x) * 1, **members),
    }
    x = torch.rand(5, 7)
    program = package.lower({name: exported(part, x) for name, part in parts.items()})
    assert program.entry_points == list(parts)
    for name in ("all", "some", "swap", "all", "some", "all"):
        assert_close(program[name](x), parts[name](x))


def test_the_command_line_lowers_runs_and_explains_entry_points(pumice):
    read, ask = reader_and_asker()
    ask.extra = nn.Linear(WIDTH, WIDTH).requires_grad_(False)
    ask.function = lambda m, x: m.extra(m.layer(x)) @ m.memory.T
    document, query = randn(WIDTH, WIDTH), randn(3, WIDTH)
    torch.export.save(exported(read, document), pumice.folder / "r.pt2")
    torch.export.save(exported(ask, query, {0: Dim("rows")}), pumice.folder / "a.pt2")
    np.savez(pumice.folder / "document.npz", document)
    np.savez(pumice.folder / "query.npz", query)

    models = ["read=r.pt2", "ask=a.pt2", "--bound", "x:0=8", "--cpu-module", "extra"]
    pumice("lower", *models, "-o", "both.pumice", "--report", "report.json")
    report = json.loads((pumice.folder / "report.json").read_text())
    assert report == json.loads(pumice("explain", *models, "--format", "json").stdout)
    assert report["dispatches"] == sum(r["dispatches"] for r in report["entry_points"].values())
    assert [n["entry_point"] for n in report["nodes"] if n["placement"] == "cpu"] == ["ask"]
    assert "Entry point ask" in pumice("explain", *models, "--summary").stdout

    described = pumice("inspect", "both.pumice", "--device", "0").stdout
    assert re.search(r"memory: float32\[128, 128\].*entry point ask.*\.\.8, 128", described, re.S)
    pumice("inspect", "both.pumice", "--check-barriers")
    pumice("run", "both.pumice", "read=document.npz", "ask=query.npz", "-o", "out", "--poison")
    read(document)
    assert_matches(np.load(pumice.folder / "out/query.npz")["output_0"], ask(query).numpy())
    timing = pumice("bench", "both.pumice", "--entry-point=ask", "--iterations=1", "--json").stdout
    assert json.loads(timing)["inputs"] == {"x": [8, WIDTH]}

    for line, words in [
        ("run both.pumice query.npz -o out", "has the entry points read, ask"),
        ("run both.pumice read=document.npz tell=query.npz -o new", "no entry point 'tell'"),
        ("bench both.pumice", "--entry-point"),
        ("bench both.pumice --entry-point ask --plan slow", "no plan 'slow'"),
        ("lower r.pt2 a.pt2 -o new", "needs the name"),
        ("lower a=r.pt2 a=a.pt2 -o new", "two entry points"),
        ("lower read=r.pt2 ask=a.pt2 -o a.pt2", "would replace"),
        ("lower read=r.pt2 ask=a.pt2 -o new --bound y:0=8", "applies to no entry point"),
        ("lower read=r.pt2 ask=a.pt2 -o new --cpu-module absent", "no node"),
    ]:
        assert words in pumice(*line.split(), status=2).stderr
    assert not (pumice.folder / "new").exists()


def test_bad_use_is_refused():
    x = torch.ones(3)

    def adder(total):
        return exported(Part(lambda m, x: m.total.add_(x.sum()) * 1, total=total), x)

    first = adder(torch.zeros(3))
    for other, words in [
        (torch.zeros(4), r"'total' is f32\[3\] in 'a' and f32\[4\] in 'b'"),
        (torch.zeros(3, dtype=torch.float16), r"f16\[3\] in 'b'"),
        (torch.ones(3), "starts with other values"),
    ]:
        with pytest.raises(package.Error, match=words):
            package.lower({"a": first, "b": adder(other)})
    for parts in ({}, {"a b": first}, {"../a": first}):
        with pytest.raises(package.UsageError, match="entry point"):
            package.lower(parts)

    program = package.lower({"a": first, "b": first})
    with pytest.raises(package.UsageError, match=r"program\['a'\]"):
        program(x)
    with pytest.raises(package.UsageError, match="Choose one of: a, b"):
        program["c"]
    assert program["b"](x).tolist() == [3] * 3


def test_one_tensor_under_two_names_is_refused_only_if_it_changes():
    x, total = torch.ones(3), torch.rand(3)
    read = export(Part(lambda m, x: m.seen * x, seen=total), (x,))
    write = export(Part(lambda m, x: m.total.add_(x) * 1, total=total), (x,))
    with pytest.raises(package.UnsupportedError, match="'seen' in 'read' and 'total' in 'write'"):
        package.lower({"read": read, "write": write})
    add = export(Part(lambda m, x: m.total + x, total=total), (x,))
    assert_close(package.lower({"read": read, "add": add})["add"](x), total + x)
