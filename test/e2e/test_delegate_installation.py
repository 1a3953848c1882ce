"""The ExecuTorch delegate from C++, and Pumice with no ExecuTorch or with another."""

import runpy
import subprocess
import sys

import pytest
from harness import ROOT

EXAMPLE = ROOT / "examples/executorch"


def run(*command, status=0):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def test_the_cpp_example_runs_against_the_installed_delegate(tmp_path):
    prefix, build, model = tmp_path / "prefix", tmp_path / "build", tmp_path / "digits.pte"
    runpy.run_path(EXAMPLE / "write_pte.py")["write"](model)
    run("cmake", "--install", ROOT / "build", "--component", "delegate", "--prefix", prefix)
    run("cmake", "-S", EXAMPLE, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)
    assert run(build / "read_digit", model).stdout.startswith("This is a 7")
    assert "no such GPU" in run(build / "read_digit", model, "no such GPU", status=1).stderr


def test_the_manual_quotes_the_example():
    quoted = (ROOT / "docs/executorch.md").read_text().partition("```c++\n")[2].partition("```")[0]
    source = "".join((EXAMPLE / "read_digit.cpp").read_text().split())
    assert quoted and "".join(quoted.split()) in source


@pytest.mark.parametrize(
    ("stand_in", "message"),
    [
        ("None", "needs ExecuTorch"),
        ("types.SimpleNamespace(__version__='1.4.0+cpu')", "this is 1.4.0"),
        ("types.SimpleNamespace(__version__='1.6.0')", "this is 1.6.0"),
    ],
)
def test_only_the_delegate_needs_executorch(stand_in, message):
    code = f"""
import sys, types
import pumice
assert "executorch" not in sys.modules
sys.modules["executorch.version"] = {stand_in}
import pumice.executorch
"""
    last_line = run(sys.executable, "-c", code, status=1).stderr.splitlines()[-1]
    assert last_line.startswith("ImportError") and message in last_line
