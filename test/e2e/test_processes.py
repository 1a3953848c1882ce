"""A program among files, forks, signals and threads. `pumice` is the module."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import torch
from harness import Lambda
from torch import nn
from torch._higher_order_ops import while_loop
from torch.export import export
from torch.testing import assert_close

import pumice


def saved_layer(path, **options):
    layer, x = nn.Linear(96, 96).requires_grad_(False), torch.randn(3, 96)
    pumice.lower(export(layer, (x,)), **options).save(path)
    return layer, x


def run_script(script, folder):
    """In a process of its own, which has no threads and has not used the GPU."""
    command = [sys.executable, "-c", "import os, sys, numpy as np, pumice\n" + script]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize("cpu_only", [False, True])
def test_a_loaded_program_does_not_need_its_file(tmp_path, cpu_only):
    path = tmp_path / "model.pumice"
    layer, x = saved_layer(path, cpu_only=cpu_only)
    saved_layer(tmp_path / "other.pumice", cpu_only=cpu_only)
    program = pumice.load(path)
    shutil.copyfile(tmp_path / "other.pumice", path)
    assert_close(program(x), layer(x))
    with pytest.raises(pumice.Error, match=r"model\.pumice has been overwritten"):
        program.save(tmp_path / "copy.pumice")
    os.truncate(path, 0)
    assert_close(program.fork()(x), layer(x))
    assert sorted(file.name for file in tmp_path.iterdir()) == ["model.pumice", "other.pumice"]


def test_save_writes_the_loaded_program_and_keeps_permissions(tmp_path):
    path = tmp_path / "model.pumice"
    saved_layer(path)
    original, program = path.read_bytes(), pumice.load(path)
    path.chmod(0o600)
    saved_layer(path)
    assert path.read_bytes() != original
    program.save(path)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (original, 0o600)

    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=program.save, args=(pipe,))
    writer.start()
    assert pipe.read_bytes() == original
    writer.join()


FORKS = """
def in_child(action):
    sys.stdout.flush()
    if not (child := os.fork()):
        try:
            print(action())
        except pumice.Error as error:
            print(error)
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0

x = np.zeros(8, np.float32)
on_cpu = pumice.load("cpu.pumice")
on_cpu(x)
in_child(lambda: pumice.load("gpu.pumice")(x).tolist())
in_child(lambda: on_cpu(x).tolist())
in_child(lambda: on_cpu(x).tolist())
print(on_cpu(x).tolist())

on_gpu = pumice.load("gpu.pumice")
kept = on_gpu.on_device(x)
for action in (lambda: on_gpu(x), on_gpu.reset_state, kept.numpy, lambda: on_gpu.fork()(x),
               lambda: pumice.load("gpu.pumice")):
    in_child(action)
on_gpu(x)
"""


def test_a_forked_child_draws_its_own_numbers_or_names_the_fork(tmp_path):
    exported = export(Lambda(lambda x: x + torch.rand(8)), (torch.zeros(8),))
    pumice.lower(exported).save(tmp_path / "gpu.pumice")
    pumice.lower(exported, cpu_only=True).save(tmp_path / "cpu.pumice")
    lines = run_script(FORKS, tmp_path)
    assert len({line for line in lines[:4] if line.startswith("[0.")}) == 4, lines
    assert ["forked" in line for line in lines[4:]] == [True] * 5, lines

    x = torch.zeros(8)
    first, second = pumice.load(tmp_path / "gpu.pumice"), pumice.load(tmp_path / "cpu.pumice")
    assert not torch.equal(first(x), first.fork()(x))
    first.seed(0)
    second.seed(0)
    assert_close(first(x), second(x))


def count(x, end):
    return while_loop(lambda n, x: n < end, lambda n, x: (n + 1, x.cos()), (torch.tensor(0), x))[1]


class AlarmError(Exception):
    pass


@pytest.fixture
def alarm():
    def ring(*_):
        raise AlarmError

    earlier = signal.signal(signal.SIGALRM, ring)
    yield lambda: signal.setitimer(signal.ITIMER_REAL, 0.2)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, earlier)


def test_an_endless_loop_is_stopped_by_a_signal_or_by_another_thread(alarm):
    x, once, forever = torch.zeros(4), torch.tensor(1), torch.tensor(10**15)
    program = pumice.lower(export(Lambda(count), (x, once)))
    assert_close(program(x, once), x.cos())
    alarm()
    with pytest.raises(AlarmError):
        program(x, forever)

    pending = program.start(x, forever)
    assert not pending.done()
    alarm()
    with pytest.raises(AlarmError):
        pending.result()
    with pytest.raises(pumice.Error, match="cancelled"):
        pending.result()

    pending = program.start(x, forever)
    threading.Timer(0.1, program.cancel).start()
    with pytest.raises(pumice.Error, match="cancelled"):
        pending.result()
    assert_close(program(x, once), x.cos())


def test_one_endless_kernel_on_the_cpu_is_stopped_by_a_signal(alarm):
    call = (torch.rand(1, 1, 20), torch.rand(1, 1, 5))
    lengths = (({2: torch.export.Dim.DYNAMIC},) * 2,)
    exported = export(Lambda(torch.conv1d), call, dynamic_shapes=lengths)
    program = pumice.lower(exported, cpu_only=True)
    assert_close(program(*call), torch.conv1d(*call))
    alarm()
    with pytest.raises(AlarmError):
        program(torch.rand(1, 1, 4_000_000), torch.rand(1, 1, 2_000_000))
    assert_close(program(*call), torch.conv1d(*call))


def test_ctrl_c_leaves_the_commands_outputs_as_they_were(tmp_path):
    x = torch.zeros(4)
    pumice.lower(export(Lambda(count), (x, torch.tensor(1)))).save(tmp_path / "model.pumice")
    np.savez(tmp_path / "short.npz", x, 1)
    np.savez(tmp_path / "endless.npz", x, 10**15)
    (results := tmp_path / "results").mkdir()
    (results / "short.npz").write_text("old")
    line = "pumice run model.pumice short.npz endless.npz -o results --save-state results/state"
    restore_ctrl_c = ["env", "--default-signal=INT"]
    with subprocess.Popen([*restore_ctrl_c, *line.split()], cwd=tmp_path) as process:
        while len(list(results.iterdir())) < 3 and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
    assert process.returncode == -signal.SIGINT
    assert {file.name: file.read_text() for file in results.iterdir()} == {"short.npz": "old"}
