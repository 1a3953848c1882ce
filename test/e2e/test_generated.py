"""Random modules give PyTorch's answer or a clear refusal. `generate.py` runs many more."""

import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(("count", "flags"), [(40, []), (8, ["--real-sizes"])])
def test_generated_graphs(count, flags):
    command = [sys.executable, Path(__file__).with_name("generate.py"), "--count", str(count)]
    done = subprocess.run([*command, *flags], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-4000:]
    assert int(re.findall(r"(\d+) right", done.stdout)[-1]) > count * 3 // 4, done.stdout
