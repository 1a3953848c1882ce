"""Random graphs give PyTorch's answer or a clear refusal. `generate.py` runs many more."""

import collections
import contextlib
import itertools
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from generated.configuration import Configuration
from generated.grow import Grower, featured_in
from generated.judge import Judge, Skipped
from generated.operators import operators
from generated.trial import draw_trial
from sweep.parallel import in_processes
from sweep.samples import registry

FEATURES = [
    "an integer input",
    "dynamic sizes",
    "entry points",
    "halves near their limit",
    "quantized weights",
    "writes in place",
    *(f"higher_order.{name}" for name in ("cond", "while_loop", "scan", "map_impl")),
]


def generate(count, *flags):
    command = [sys.executable, Path(__file__).with_name("generate.py"), "--count", str(count)]
    done = subprocess.run([*command, *flags], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-4000:]
    assert int(re.findall(r"(\d+) right", done.stdout)[-1]) > count * 3 // 4, done.stdout
    return done.stdout


def is_drawn(seed):
    featured = featured_in(seed)
    return Grower(seed, featured=featured).feature(featured)


def test_every_registered_operator_is_drawn():
    """PyTorch crashes on a few guesses, so each operator has the seeds of three rounds."""
    seeds, drawn = [seed for seed in range(4 * len(operators())) if featured_in(seed)], set()
    for batch in itertools.batched(seeds, len(operators())):
        waiting = collections.deque(x for x in batch if featured_in(x).name not in drawn)
        found = in_processes(is_drawn, waiting, 1, len(batch))
        drawn |= {featured_in(seed).name for seed, verdict in found if verdict is True}
    assert [op.name for op in registry() if op.name not in drawn] == []


def test_graphs_in_the_text_form():
    said = generate(250, "--seed=200", "--gpu-runs=0.15", "--export-share=0")
    assert [name for name in [*FEATURES, "--schedule-seed", "--plan"] if name not in said] == []


def test_exported_graphs():
    generate(12, "--seed=700", "--gpu-runs=0.5", "--export-share=1")


def test_graphs_of_real_sizes():
    assert "real sizes on the GPU" in generate(8, "--seed=900", "--real-sizes", "--gpu-runs=1")


def test_the_judge_sees_one_wrong_element(tmp_path):
    seen = 0
    for seed in range(4, 60, 5):
        judge = Judge(draw_trial(seed, has_real_sizes=False, export_share=0), tmp_path / "trial")
        with contextlib.suppress(Skipped):
            assert judge.find_fault(Configuration(("--cpu-only",))) is None
            results = dict(np.load(path := judge.folder / "results" / "call0.npz"))
            first = results["output_0"].reshape(-1)
            if first.size and first.dtype.kind == "f" and not judge.oracles[0].open_outputs:
                first[-1] = 2 * np.nan_to_num(np.abs(first), posinf=0).max() + 1
                np.savez(path, **results)
                assert "1 elements of output_0" in judge.compare(has_halves=False)
                seen += 1
    assert seen >= 3
