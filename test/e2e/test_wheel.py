"""The wheel, installed as a user would, far from the checkout and the conda environment."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.network]

USE = """
import numpy, pumice
program = pumice.lower("digits.pt2", target="android", require_gpu=True)
answer = program(numpy.load("images.npz")["images"])
numpy.testing.assert_allclose(answer, numpy.load("answers.npz")["pytorch"], atol=1e-4)
"""


def test_wheel_works_in_a_clean_environment(tmp_path):
    def run(*command, env=None):
        done = subprocess.run(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, check=True)
        return done.stdout.decode()

    run(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT)
    run(sys.executable, "-m", "venv", "venv")
    tools = tmp_path / "venv" / "bin"
    without_checkout = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    run(tools / "pip", "install", *tmp_path.glob("pumice-*.whl"), env=without_checkout)
    shutil.copytree(ROOT / "examples" / "digits", tmp_path, dirs_exist_ok=True)

    # All that the environment still supplies is a Vulkan driver.
    (driver,) = Path(sys.prefix).glob("share/vulkan/icd.d/lvp_*.json")
    clean = {"PATH": "/usr/bin:/bin", "VK_DRIVER_FILES": str(driver)}
    run(tools / "python", "-c", USE, env=clean)
    run(tools / "pumice", "lower", "digits.pt2", "--target", "native", env=clean)
    (package,) = tmp_path.glob("venv/lib/*/site-packages/pumice")
    libraries = run("ldd", package / "bin" / "pumice", *package.glob("_native*.so"), env=clean)
    assert sys.prefix not in libraries
    assert "not found" not in libraries
