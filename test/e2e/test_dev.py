"""tools/dev, on a machine that is not set up."""

import shutil
import subprocess

from harness import ROOT


def test_a_missing_conda_is_named(tmp_path):
    for tool in ("bash", "dirname", "cmp"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    environment = {"PATH": str(tmp_path), "HOME": str(tmp_path)}
    done = subprocess.run([ROOT / "tools/dev", "demo"], env=environment, capture_output=True)
    assert done.returncode == 1
    assert b"micromamba, mamba or conda" in done.stderr
