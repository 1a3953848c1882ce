"""What a program says of itself, and the commands that gate a release."""

import ctypes
import json

import numpy as np
import pytest
import torch
from harness import ROOT, Lambda
from torch import nn
from torch.export import Dim, export

import pumice as package


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.up_proj, self.down_proj = nn.Linear(32, width), nn.Linear(width, 32)

    def forward(self, x):
        return self.down_proj(self.up_proj(x).relu()).cumsum(1)


def blocks(width=32):
    return nn.Sequential(Block(width), Block(width))


CALL = (torch.linspace(-1, 1, 96).view(3, 32),)


def printed(pumice, *arguments, status=0):
    return json.loads(pumice(*arguments, "--json", status=status).stdout)


def test_metadata_comes_from_flags_files_and_the_archive(pumice):
    extra = {"labels": "chat\n猫", "version": "old"}
    torch.export.save(export(blocks(), CALL), pumice.folder / "model.pt2", extra_files=extra)
    (pumice.folder / "notes").write_text("a=b\n")
    flags = "--metadata", "version=2", "--metadata", "notes=@notes", "--precision", "fp16"
    path = pumice.lower("model.pt2", *flags).program
    described, program = printed(pumice, "inspect", path), package.load(path)
    assert described["metadata"] == {"labels": "chat\n猫", "version": "2", "notes": "a=b\n"}
    assert program.metadata == described["metadata"]
    assert program.options == described["options"] == ["--precision=fp16"]
    assert program.compiler_version == package.__version__

    (pumice.folder / "binary").write_bytes(b"\xff\0")
    for flag, status in (("version", 2), ("key=@missing", 1), ("key=@binary", 1)):
        pumice("lower", "model.pt2", "--metadata", flag, status=status)


def test_python_passes_any_text_as_metadata():
    metadata = {"at": "@home", "long": "x" * 300_000, "empty": ""}
    assert package.lower(export(blocks(), CALL), metadata=metadata).metadata == metadata


def test_nested_results_have_keys():
    module = Lambda(lambda x: (x + 1, {"boxes": x * 2, "masks": [x * 3]}))
    outputs = package.lower(export(module, CALL), cpu_only=True).outputs
    assert [output.key for output in outputs] == [None, "1.boxes", "1.masks.0"]


def test_c_finds_a_result_by_its_key(pumice):
    path = pumice.lower(pumice.export(lambda x: {"a": x + 1, "output_0": x * 2}, CALL)).program
    library = ctypes.CDLL(ROOT / "build/runtime/libpumice.so")
    program, index = ctypes.c_void_p(), ctypes.c_size_t()
    assert library.pumice_program_load_file(bytes(path), None, ctypes.byref(program)) == 0
    for key, position in ((b"a", 0), (b"output_0", 1), (b"output_1", 1)):
        assert library.pumice_program_find_output(program, key, ctypes.byref(index)) == 0
        assert index.value == position
    assert library.pumice_program_find_output(program, b"b", ctypes.byref(index)) != 0
    library.pumice_program_destroy(program)


def test_module_flags_take_patterns(pumice):
    archive = pumice.export(blocks(512), CALL)
    report = pumice.lower(archive, "--cpu-module", "*.down_proj").report
    on_cpu = [node["module"] for node in report["nodes"] if node["placement"] == "cpu"]
    assert on_cpu == ["0.down_proj", "1.down_proj"]
    flags = "--quantize", "int8", "--no-quantize-module"
    reports = [pumice.lower(archive, *flags, x).report for x in ("0.up*", "?.up*")]
    sizes = [sum(x["bytes"] for x in r["tensors"] if x["role"] == "weight") for r in reports]
    assert sizes[0] < sizes[1]
    assert "*.gate" in pumice("lower", archive, "--cpu-module", "*.gate", status=2).stderr


def test_verify_checks_the_very_file_with_the_flags_that_made_it(pumice):
    shapes = ({0: Dim.AUTO},)
    archive = pumice.export(blocks(), CALL, shapes)
    flags = "--precision", "fp16", "--quantize", "int4", "--bound", "input:0=9"
    shipped = "--program", pumice.lower(archive, *flags).program
    result = printed(pumice, "verify", archive, *shipped)
    assert result["tolerance"] == 0.01
    assert "input:0 = 9" in result["calls"][2]["name"]
    assert "Every output agrees" not in result["conclusion"]

    cost = max(call["quantization"][0]["share"] for call in result["calls"])
    pumice("verify", archive, *shipped, "--max-quantization-error", cost * 1.1)
    done = pumice("verify", archive, *shipped, "--max-quantization-error", cost * 0.9, status=1)
    assert "past the limit" in done.stdout

    retrained = pumice.export(blocks(), CALL, shapes, name="retrained")
    assert "these very weights" in pumice("verify", retrained, *shipped, status=1).stdout
    other = pumice.export(Block(32), CALL, name="other")
    assert "not lowered from this model" in pumice("verify", other, *shipped, status=1).stderr
    pumice("verify", archive, *shipped, "--precision", "fp16", status=2)


def test_python_limits_what_quantizing_costs():
    exported = export(blocks(), CALL)
    assert not package.verify(exported, quantize="int8")
    assert package.verify(exported, quantize="int8", max_quantization_error=0.05)


@pytest.mark.parametrize("suffix", [".pumice", ".report.json"])
def test_diff_fails_only_when_a_node_leaves_the_gpu(pumice, suffix):
    model = blocks()
    pumice.lower(pumice.export(model, CALL, name="old"))
    pumice.lower(pumice.export(model, (CALL[0][:2],), name="new"), "--cpu-op", "aten.cumsum")
    old, new = f"old{suffix}", f"new{suffix}"
    assert printed(pumice, "diff", old, old, "--fail-on-cpu")["differences"] == []

    found = printed(pumice, "diff", old, new)
    assert {"input", "output", "node", "program"} <= {x["kind"] for x in found["differences"]}
    assert len(found["left_gpu"]) == 2
    assert "aten.cumsum" in pumice("diff", old, new, "--fail-on-cpu", status=1).stdout
    pumice("diff", new, old, "--fail-on-cpu")
    assert package.diff(pumice.folder / old, pumice.folder / new).left_gpu == found["left_gpu"]


def test_diff_reads_a_released_program_and_refuses_other_files(pumice):
    program = pumice.lower(pumice.export(blocks(), CALL)).program
    released = ROOT / "test/runtime/programs/v1/layers/program.pumice"
    assert "format_version" in pumice("diff", released, program).stdout
    pumice("diff", program, "model.report.json", status=2)
    assert "neither" in pumice("diff", program, "model.pt2", status=1).stderr


def test_a_profile_is_sorted_totalled_and_tied_to_its_program(pumice):
    archive = pumice.export(blocks(), CALL)
    timing = "bench", pumice.lower(archive).program, "--profile", "--iterations", 2
    profile = printed(pumice, *timing)
    total = pytest.approx(profile["dispatch_ms"] * 1e3)
    modules = {row["name"]: row["microseconds"] for row in profile["modules"]}
    operators = {row["name"]: row["microseconds"] for row in profile["operators"]}
    assert modules["0"] + modules["1"] == total
    assert sum(operators.values()) == total
    assert set(operators) == {"aten.linear.default", "aten.cumsum.default"}
    assert list(modules.values()) == sorted(modules.values(), reverse=True)
    assert "By operator" in pumice(*timing).stdout

    (pumice.folder / "profile.json").write_text(json.dumps(profile))
    assert "0.up_proj" in pumice("explain", archive, "--profile", "profile.json").stdout
    retrained = pumice.export(blocks(), CALL, name="retrained")
    done = pumice("explain", retrained, "--profile", "profile.json", status=1)
    assert "another program" in done.stderr


def test_a_long_run_finds_state_that_drifts(pumice):
    class Drifting(nn.Module):
        def __init__(self, rate):
            super().__init__()
            self.rate = rate
            self.register_buffer("total", torch.zeros(16))

        def forward(self, x):
            return 1 + x + self.total.add_(x * self.rate)

    call = (torch.ones(16),)
    archive = pumice.export(Drifting(1e-4), call)
    stalled = pumice.lower(pumice.export(Drifting(1e-9), call, name="stalled")).program
    np.savez(pumice.folder / "call.npz", *call)
    for calls in ([], ["call.npz"]):
        flags = "--program", stalled, "--tolerance", "0.01"
        *early, last = printed(pumice, "verify", archive, *calls, *flags, status=1)["calls"]
        assert all(call["outputs"][0]["agrees"] for call in early)
        assert "long run" in last["name"]


def test_each_entry_point_is_verified_and_shares_a_replaceable_weight(pumice):
    model, calls = blocks(), {"many": CALL, "one": (CALL[0][:1],)}
    models = [f"{name}={pumice.export(model, call, name=name)}" for name, call in calls.items()]
    pumice("lower", *models, "-o", "both.pumice", "--replaceable", "0.up_proj")
    pumice("verify", "one.pt2", "--program", "both.pumice", "--entry-point", "one")
    assert "many, one" in pumice("verify", "one.pt2", "--program", "both.pumice", status=2).stderr

    program = package.load(pumice.folder / "both.pumice")
    program.set_weights({"0.up_proj.weight": model[0].up_proj.weight.data.normal_()})
    for name, call in calls.items():
        torch.testing.assert_close(program[name](*call), model(*call), atol=1e-4, rtol=1e-4)
