"""The Python package. Here `pumice` is the module, not the fixture that runs the command."""

import collections
import html
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from harness import Lambda
from torch import nn, randn
from torch.export import Dim, export
from torch.testing import assert_close
from torch.utils import _pytree as pytree

import pumice

Extremes = collections.namedtuple("Extremes", ["least", "most"])
pytree._register_namedtuple(Extremes, serialized_type_name="test_python.Extremes")


class Nested(nn.Module):
    def forward(self, x, pair, *, mask, mode="sum"):
        y = torch.where(mask, x, pair[0] * pair[1]["scale"])
        return {"y": y, "more": [y.sum(), Extremes(y.amin(), y.amax()), None, x.shape[0]]}


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x):
        return self.total.add_(x) * 2


@torch.library.custom_op("package::squash", mutates_args=())
def squash(x: torch.Tensor) -> torch.Tensor:
    return x / (1 + x.abs())


squash.register_fake(torch.empty_like)


@pytest.fixture(scope="module")
def layers():
    model = nn.Sequential(nn.Linear(5, 9), nn.GELU(), nn.Linear(9, 2)).requires_grad_(False)
    return model, export(model, (randn(3, 5),), dynamic_shapes=({0: Dim("n", min=1, max=40)},))


def test_results_are_of_the_arguments_kind(layers):
    model, exported = layers
    program = pumice.lower(exported, target="android")
    x = randn(5, 7).T
    assert_close(program(x), model(x))
    for array in (x.numpy(), x.numpy().astype(">f4"), x.tolist()):
        assert_close(program(array), model(x).numpy())
    assert program.inputs == [pumice.Port("input", "float32", (1, 5), (40, 5))]
    assert program.report["dispatches"] > 0


def test_a_saved_program_runs_with_numpy_alone(layers, tmp_path):
    model, exported = layers
    pumice.lower(exported).save(tmp_path / "model.pumice")
    script = (
        "import sys, numpy, pumice\n"
        "y = pumice.load('model.pumice')(numpy.ones((2, 5), numpy.float32))\n"
        "assert 'torch' not in sys.modules\n"
        "numpy.save('y.npy', y)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert_close(np.load(tmp_path / "y.npy"), model(torch.ones(2, 5)).numpy())


def test_keywords_and_nesting_are_the_models():
    x, pair, mask = randn(4), (randn(4), {"scale": randn(4)}), randn(4) > 0
    program = pumice.lower(export(Nested(), (x, pair), {"mask": mask, "mode": "sum"}))
    expected = Nested()(x, pair, mask=mask)
    for actual in (program(x, pair, mode="sum", mask=mask), program(x, pair, mask=mask)):
        assert pytree.tree_structure(actual) == pytree.tree_structure(expected)
        assert_close(actual, expected)
    with pytest.raises(TypeError, match="'mask'"):
        program(x, pair)
    with pytest.raises(TypeError, match="'masc'"):
        program(x, pair, masc=mask)
    with pytest.raises(pumice.Error, match="mode"):
        program(x, pair, mask=mask, mode="mean")


def test_a_refused_call_leaves_the_program_usable(layers):
    model, exported = layers
    program = pumice.lower(exported, bounds={"input:0": 8})
    with pytest.raises(pumice.Error, match="input"):
        program(randn(9, 5))
    with pytest.raises(pumice.Error, match="float64"):
        program(np.zeros((2, 5)))
    x = randn(8, 5)
    assert_close(program(input=x), model(x))


def test_bfloat16_and_changed_inputs():
    def model(x, count):
        count.add_(1)
        return x * 3

    x, count = randn(6).bfloat16(), torch.zeros(2, dtype=torch.int64)
    program = pumice.lower(export(Lambda(model), (x, count.clone())))
    assert_close(program(x, count), x * 3, rtol=0, atol=0)
    assert_close(program(x.float().numpy(), count.numpy()), (x * 3).float().numpy())
    assert count.tolist() == [2, 2]


def test_state_is_kept_saved_and_not_shared_with_a_fork():
    ones = torch.ones(3)
    program = pumice.lower(export(Counter(), (ones,)))
    first = program(ones)
    state = program.save_state()
    assert_close(program(ones), 4 * ones)
    assert_close(first, 2 * ones)
    assert_close(program.fork()(ones), 2 * ones)
    program.restore_state(state)
    assert_close(program(ones), 4 * ones)
    program.reset_state()
    assert_close(program(ones), 2 * ones)


def test_threads_share_a_program(layers):
    model, exported = layers
    program = pumice.lower(exported)
    inputs = [randn(rows, 5) for rows in range(1, 33)]
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(program, inputs)), [model(x) for x in inputs])


def test_only_the_op_that_pumice_lacks_is_decomposed(monkeypatch):
    model = Lambda(lambda x, weight: squash(nn.functional.linear(x, weight)))
    call = (randn(2, 3), randn(4, 3))
    exported = export(model, call)
    with pytest.raises(pumice.UnsupportedError, match=r"package\.squash"):
        pumice.lower(exported)
    assert "package.squash" in str(pumice.explain(exported))

    table, op = torch._decomp.decomposition_table, torch.ops.package.squash.default
    monkeypatch.setitem(table, op, lambda x: x / (1 + x.abs()))
    program = pumice.lower(exported)
    assert_close(program(*call), model(*call))
    assert "aten.linear.default" in [node["op"] for node in program.report["nodes"]]


def test_wrong_options_are_refused(layers):
    with pytest.raises(TypeError, match="precison"):
        pumice.lower(layers[1], precison="fp16")
    with pytest.raises(pumice.UsageError, match="fp8"):
        pumice.lower(layers[1], precision="fp8")
    with pytest.raises(TypeError, match=r"torch\.export\.export"):
        pumice.lower(layers[0])
    with pytest.raises(pumice.Error, match=r"absent\.pumice"):
        pumice.load("absent.pumice")


def test_explain_shows_its_page_in_a_notebook(layers):
    explanation = pumice.explain(layers[1], cpu_ops=["aten.gelu"])
    assert "aten.gelu" in str(explanation)
    assert [part["placement"] for part in explanation.report["partitions"]] == ["gpu", "cpu", "gpu"]
    assert html.escape(explanation.html) in explanation._repr_html_()


def test_verify_compares_with_eager_pytorch(layers):
    result = pumice.verify(layers[1], (randn(1, 5),), pumice.Call(randn(40, 5)))
    assert result
    assert [comparison.call for comparison in result.comparisons] == [0, 1]
    assert pumice.verify(export(Counter(), (torch.ones(3),)))

    overflowing = export(Lambda(lambda x: (x @ x @ x).tanh() * (x @ x)), (randn(8, 8) * 500,))
    assert pumice.verify(overflowing)
    result = pumice.verify(overflowing, precision="fp16")
    assert not result
    assert "matmul" in result.diagnosis


def test_the_package_holds_the_command():
    done = subprocess.run([sys.executable, "-m", "pumice", "--version"], capture_output=True)
    assert pumice.__version__ in done.stdout.decode()
