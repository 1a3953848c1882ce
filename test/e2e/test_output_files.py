"""What the commands write replaces nothing that they read, and keeps what a file had."""

import os
import subprocess

import numpy as np
import pytest
import torch
from torch import nn


class Total(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x):
        return self.total.add_(x) * 2


@pytest.fixture
def folder(pumice):
    pumice("lower", pumice.export(Total(), (torch.ones(3),)))
    np.savez(pumice.folder / "call.npz", np.ones(3, np.float32))
    return pumice.folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_no_output_replaces_an_input_or_another_output(pumice, folder):
    (folder / "target.json").write_text(pumice("devices", "--json").stdout)
    (folder / "link").symlink_to("model.pumice")
    os.link(folder / "call.npz", folder / "twin")
    run = "run model.pumice call.npz -o out"
    pumice(*run.split(), "--save-state", "state")
    before = contents(folder)
    for line in [
        f"{run} --save-state ./model.pumice",
        f"{run} --save-state link",
        f"{run} --save-state twin",
        f"{run} --save-state out/../out/call.npz",
        f"{run} --save-state new --pipeline-cache new",
        f"{run} --load-state out/call.npz",
        "lower model.pt2 --report model.pt2",
        "lower model.pt2 --report link",
        "lower model.pt2 --target target.json --report target.json",
        "lower model.pt2 --target target.json -o target.json",
        "explain model.pt2 --target target.json -o target.json",
        "explain model.pt2 --compare target.json -o target.json",
        "explain model.pt2 --profile state -o state",
        "tune model.pt2 call.npz -o call.npz",
    ]:
        assert "Choose another name" in pumice(*line.split(), status=2).stderr, line
        assert contents(folder) == before, line

    pumice(*run.split(), "--load-state", "state", "--save-state", "state")
    pumice(*run.split(), "--load-state", "state")
    assert np.load(folder / "out/call.npz")["output_0"].tolist() == [6] * 3


def test_a_replaced_file_keeps_its_permissions_and_its_links(pumice, folder):
    (folder / "out").mkdir()
    (folder / "out/call.npz").symlink_to("../result")
    (folder / "dangling").symlink_to("report")
    modes = {"model.pumice": 0o600, "state": 0o640, "result": 0o604}
    for name, mode in modes.items():
        (folder / name).touch()
        (folder / name).chmod(mode)
    pumice("lower", "model.pt2", "--report", "dangling")
    pumice("run", "model.pumice", "call.npz", "-o", "out", "--save-state", "state")
    assert {name: (folder / name).stat().st_mode & 0o777 for name in modes} == modes
    assert np.load(folder / "result")["output_0"].tolist() == [2] * 3
    assert (folder / "report").is_file()


def test_a_pipe_gets_the_whole_program_or_nothing(folder):
    def piped(*arguments):
        command = ["pumice", "lower", "model.pt2", "-o", "/dev/stdout", *arguments]
        return subprocess.run(command, cwd=folder, capture_output=True).stdout

    program = (folder / "model.pumice").read_bytes()
    assert piped() == program
    assert piped("--report", "absent/report.json") == b""
    (folder / "log").write_bytes(b"earlier")
    subprocess.run("pumice lower model.pt2 -o /dev/stdout >> log", shell=True, cwd=folder)
    assert (folder / "log").read_bytes() == b"earlier" + program
