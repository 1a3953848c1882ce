"""Random modules give PyTorch's answer or a clear refusal. `generate.py` runs many more."""

import re
import subprocess
import sys
from pathlib import Path

COUNT = 40


def test_generated_graphs():
    command = [sys.executable, Path(__file__).with_name("generate.py"), "--count", str(COUNT)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-4000:]
    assert int(re.findall(r"(\d+) right", done.stdout)[-1]) > COUNT * 3 // 4, done.stdout
