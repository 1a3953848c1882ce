"""The package, installed as a user would, far from the checkout and the conda environment."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import ROOT
from onnx_harness import parse

pytestmark = [pytest.mark.slow, pytest.mark.network]

USE = """
import numpy, pumice
program = pumice.lower("digits.pt2", target="android", require_gpu=True)
answer = program(numpy.load("images.npz")["images"])
numpy.testing.assert_allclose(answer, numpy.load("answers.npz")["pytorch"], atol=1e-4)
assert "<canvas" in pumice.explain("digits.pt2").html
import importlib.util
assert not any(map(importlib.util.find_spec, ("torch", "onnx")))
doubled = pumice.lower("double.onnx")(numpy.float32([1, 2, 3]))
numpy.testing.assert_array_equal(doubled, [2, 4, 6])
"""
SYSTEM_PATH = "/usr/bin:/bin"
WITHOUT_CHECKOUT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def run(folder, *command, env=WITHOUT_CHECKOUT):
    done = subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, check=True)
    return done.stdout.decode()


@pytest.fixture
def tools(tmp_path):
    """The commands of an empty virtual environment."""
    run(tmp_path, sys.executable, "-m", "venv", "venv")
    return tmp_path / "venv" / "bin"


def check_installation(folder, tools):
    shutil.copytree(ROOT / "examples" / "digits", folder, dirs_exist_ok=True)
    double = parse("g (float[n] x) => (float[n] y) { y = Add(x, x) }")
    (folder / "double.onnx").write_bytes(double.SerializeToString())
    # All that the environment still supplies is Python and a Vulkan driver.
    (driver,) = Path(sys.prefix).glob("share/vulkan/icd.d/lvp_*.json")
    clean = {"PATH": SYSTEM_PATH, "VK_DRIVER_FILES": str(driver)}
    run(folder, tools / "python", "-c", USE, env=clean)
    run(folder, tools / "pumice", "lower", "digits.pt2", "--target", "native", env=clean)
    (package,) = folder.glob("venv/lib/*/site-packages/pumice")
    assert (package / "py.typed").exists()
    assert (package / "_native.pyi").exists()
    libraries = run(folder, "ldd", package / "bin/pumice", *package.glob("_native*.so"), env=clean)
    assert sys.prefix not in libraries
    assert "not found" not in libraries


def test_wheel_works_in_a_clean_environment(tmp_path, tools):
    run(tmp_path, sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT)
    run(tmp_path, tools / "pip", "install", *tmp_path.glob("pumice-*.whl"))
    check_installation(tmp_path, tools)


def test_the_last_commit_installs_from_git(tmp_path, tools):
    run(tmp_path, tools / "pip", "install", f"git+{ROOT.as_uri()}")
    check_installation(tmp_path, tools)


def test_missing_build_libraries_are_named(tools):
    without_conda = {**WITHOUT_CHECKOUT, "PATH": SYSTEM_PATH, "CONDA_PREFIX": ""}
    command = [tools / "pip", "install", f"git+{ROOT.as_uri()}"]
    done = subprocess.run(command, env=without_conda, capture_output=True, text=True)
    assert done.returncode != 0
    assert "Pumice cannot be built without these" in done.stderr
    assert "tools/dev run" in done.stderr
