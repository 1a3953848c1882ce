"""Runs a page's blocks of code in order, in a folder that holds a small model."""

import re
import subprocess

import pytest
import torch
from harness import ROOT


class Small(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(3, 4)

    def forward(self, x):
        return self.linear(x).tanh()


def blocks_in(text):
    return re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def compile_application(language, source, *more_flags):
    compiler = {"c": ["cc", "-xc", "-std=c99"], "cpp": ["c++", "-xc++", "-std=c++20"]}[language]
    library = ROOT / "build/runtime"
    flags = [f"-I{ROOT}/runtime/include", f"-L{library}", f"-Wl,-rpath,{library}", "-lpumice"]
    command = [*compiler, "-Wall", "-Werror", "-", *flags, *more_flags]
    subprocess.run(command, input=source.encode(), check=True)


def run_snippets(pumice, snippets, run_transcript):
    """The working folder must be that of `pumice`."""
    assert any(kind in ("sh", "python", "c") for kind, _ in snippets)
    model = Small()
    pumice.lower(pumice.export(model, (torch.randn(1, 3),)))
    names = {"__name__": "manual"}
    for kind, code in snippets:
        if kind == "python":
            exec(compile(code, "the manual", "exec"), names)
        elif kind == "sh":
            subprocess.run(["bash", "-euo", "pipefail", "-c", code], check=True)
        elif kind == "console":
            run_transcript(code)
        elif kind in ("c", "cpp"):
            compile_application(kind, code)
            printed = subprocess.run(["./a.out"], capture_output=True, check=True).stdout
            expected = model(torch.tensor([1.0, 2.0, 3.0]))[0].item()
            assert float(printed) == pytest.approx(expected, rel=1e-4)
