"""What the manual of a release told its users to write still works."""

import json
import re
import shlex
import subprocess

import numpy as np
import pytest
import torch
from harness import ROOT, VALIDATION
from snippets import Small, blocks_in, compile_application, run_snippets

import pumice as package

_, *PARTS = re.split(r"^## (.*)", (ROOT / "test/e2e/released/0.1.0.md").read_text(), flags=re.M)
PAGES = {name: blocks_in(text) for name, text in zip(PARTS[::2], PARTS[1::2], strict=True)}
# What was broken on purpose: the old code, the new, and a word from the changelog's step.
UPGRADES = [("--optimize --plan", "--optimize --fuse", "--fuse")]

LOWERING = """--target --precision --fp32-module --quantize --group-size --int8-module
    --no-quantize-module --storage --bound --cpu-op --cpu-module --cpu-only --require-gpu"""
LOADING = "--device --pipeline-cache --max-dispatches"
FLAGS = {
    "lower": f"-o --report {LOWERING}",
    "explain": f"-o --format --summary --compare --profile {LOWERING}",
    "verify": f"--expected --tolerance --device --json {LOWERING}",
    "run": f"-o --poison --seed --save-state --load-state --reset-state {LOADING}",
    "bench": f"--iterations --profile --json {LOADING}",
    "tune": f"-o --candidates --json {LOWERING}",
    "inspect": "--check-barriers --spirv",
    "ops": "--format",
    "devices": "--json --device",
}
REPORT = "model target precision dispatches conversions activation_bytes program_bytes advice"
REPORT_LISTS = {
    "inputs": "name type",
    "outputs": "name type",
    "sizes": "name min max",
    "nodes": """name op placement reason module location code operands results producers partition
        kernels""",
    "partitions": "placement nodes crossing crossing_size crossing_bytes",
    "kernels": "name kind nodes reads writes",
    "tensors": "name node role dtype shape max_shape storage layout reason bytes offset",
    "refused_fusions": "producer consumer reason",
}


def upgraded(code):
    for old, new, notice in UPGRADES:
        assert notice in (ROOT / "CHANGELOG.md").read_text()
        code = code.replace(old, new)
    return code


@pytest.mark.parametrize("page", sorted(PAGES.keys() - {"own-device", "quantization"}))
def test_released_snippets_run(pumice, monkeypatch, page):
    def run_transcript(transcript):
        # The one page with transcripts shows a model that overflows in halves, and the remedy.
        _, _, *arguments = shlex.split(transcript)
        pumice(*arguments, status=1 if arguments[-1] == "fp16" else 0)

    monkeypatch.chdir(pumice.folder)
    np.savez("call.npz", x=np.ones((1, 3), np.float32))
    run_snippets(pumice, [(kind, upgraded(code)) for kind, code in PAGES[page]], run_transcript)
    for target in (code for kind, code in PAGES[page] if kind == "json"):
        (pumice.folder / "shown.json").write_text(target)
        pumice("lower", "model.pt2", "--target", "shown.json")


def test_released_quantization_runs(pumice):
    model = torch.nn.Sequential(torch.nn.Linear(64, 128))
    model.add_module("lm_head", torch.nn.Linear(128, 64))
    pumice.export(model, (torch.randn(2, 64),))
    ((_, commands),) = PAGES["quantization"]
    subprocess.run(["bash", "-ec", commands], cwd=pumice.folder, check=True)


def test_the_released_application_with_its_own_device_runs(pumice, monkeypatch):
    monkeypatch.chdir(pumice.folder)
    program = pumice.lower(ROOT / "examples/digits/digits.pt2").program
    ((language, source),) = PAGES["own-device"]
    compile_application(language, source, f"-I{ROOT}/examples/c", "-lvulkan")
    for name, value in VALIDATION.items():
        monkeypatch.setenv(name, value)
    done = subprocess.run(["./a.out", program], capture_output=True, text=True, check=True)
    assert done.stdout.startswith("This is a 7")
    assert "Validation Error" not in done.stdout + done.stderr


def test_released_flags_exist(pumice):
    for command, flags in FLAGS.items():
        known = set(re.findall(r"-[\w-]+", pumice(command, "--help").stdout))
        assert set(flags.split()) - known == set(), command


def test_released_options_members_and_fields_exist(pumice):
    model = torch.nn.Sequential(Small(), *(torch.nn.Linear(*x) for x in ((4, 256), (256, 256))))
    sizes = ({0: torch.export.Dim("n")},)
    exported = torch.export.export(model, (torch.randn(2, 3),), dynamic_shapes=sizes)
    program = package.lower(
        exported,
        target="generic",
        precision="fp16",
        storage="buffer",
        bounds={"input:0": 9},
        cpu_ops=["aten.tanh"],
        cpu_modules=["0"],
        fp32_modules=["1"],
        quantize="int4",
        group_size=32,
        no_quantize_modules=["1"],
        int8_modules=["2"],
        require_gpu=False,
        cpu_only=False,
    )
    assert set(REPORT.split()) <= program.report.keys()
    for name, fields in REPORT_LISTS.items():
        assert set(fields.split()) <= program.report[name][0].keys(), name

    program.save(path := pumice.folder / "model.pumice")
    loaded = package.load(path, device=0, pipeline_cache=pumice.folder / "cache").fork()
    loaded.restore_state(loaded.save_state())
    loaded.reset_state()
    loaded.seed(1)
    assert (loaded.report, loaded.device) == (None, program.device)
    (port,) = loaded.inputs
    assert (port.name, port.min_shape[1], port.max_shape[0]) == ("input", 3, 9)
    assert port.dtype == loaded.outputs[0].dtype
    timing = json.loads(pumice("bench", path, "--iterations", 1, "--json").stdout)
    assert {"median_ms", "load_ms", "device"} <= timing.keys()

    explanation = package.explain(exported)
    assert all((explanation.report, explanation.text, explanation.html, explanation.dot))
    result = package.verify(exported, package.Call(torch.randn(5, 3)), tolerance=1e-4)
    assert result.comparisons[0].error < 1e-4 < result.comparisons[0].cosine
    assert not result.diagnosis
    assert issubclass(package.UsageError, package.Error)
    assert issubclass(package.UnsupportedError, package.Error)
