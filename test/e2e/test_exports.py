"""Exports as people have them: mapped, autocast, quantized by torchao, or awkward to save."""

import collections

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from harness import Holder, Lambda
from torch import nn, randn
from torch.export import Dim, export
from torch.testing import assert_close

import pumice as package


def test_nested_vmap_builds_a_mask(pumice):
    def function(scores):
        def allowed(row, column):
            return (column <= row) & (row - column < 3)

        positions = torch.arange(scores.shape[-1])
        mask = torch.vmap(torch.vmap(allowed, (None, 0)), (0, None))(positions, positions)
        return scores.masked_fill(~mask, -torch.inf).softmax(-1)

    pumice.check(function, [(randn(n, n),) for n in (6, 1, 9)], [{0: Dim.AUTO, 1: Dim.AUTO}])


def test_vmap_of_each_kind_of_primitive(pumice):
    def function(x, weight, places):
        def one(row, places, weight):
            spread = row.new_zeros(6).scatter_add(0, places, row)
            return (row @ weight).softmax(0), row.cumsum(0), row.sort()[0], spread, weight.sum()

        return torch.vmap(one, (1, 0, None))(x, places, weight)

    pumice.check(function, [(randn(4, 3), randn(4, 5), torch.randint(6, (3, 4)))])


def test_a_write_to_what_vmap_maps_is_refused(pumice):
    archive = pumice.export(lambda x: torch.vmap(torch.neg_)(x.clone()), (randn(2, 3),))
    assert "vmap" in pumice("lower", archive, status=3).stderr


def test_autocast_around_mixed_operators(pumice):
    def function(m, x):
        with torch.autocast("cpu", torch.bfloat16):
            y = m.norm(m.conv(x))
            attended = F.scaled_dot_product_attention(x, y, x)
            joined = torch.cat([attended, x]).softmax(-1)
            return joined @ x[0].T, F.mse_loss(y, x), torch.einsum("bij,bkj->bik", x, y), y + x

    module = Holder(function, conv=nn.Conv1d(4, 4, 1), norm=nn.LayerNorm(8))
    pumice.check(module, [(randn(2, 4, 8),)], tolerance=3e-2)


@pytest.mark.parametrize(
    "config",
    [
        "Int8WeightOnlyConfig",
        "Int8DynamicActivationInt8WeightConfig",
        "IntxWeightOnlyConfig",
        "Float8WeightOnlyConfig",
    ],
)
def test_torchao_subclasses_as_they_come(pumice, config):
    quantization = pytest.importorskip("torchao.quantization")
    module = nn.Sequential(nn.Linear(32, 16), nn.ReLU(), nn.Linear(16, 8))
    quantization.quantize_(module, getattr(quantization, config)())
    pumice.check(module, [(randn(3, 32),)], tolerance=2e-2 if "Dynamic" in config else 1e-4)


def test_flex_attention():
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    mask = create_block_mask(lambda b, h, i, j: i >= j, None, None, 8, 8, device="cpu")

    def function(q, k, v, slopes):
        return flex_attention(q, k, v, lambda s, b, h, i, j: s + slopes[h] * (j - i), mask)

    call = (*(randn(1, 2, 8, 16) for _ in range(3)), randn(2))
    assert_close(package.lower(export(Lambda(function), call))(*call), function(*call))


Ends = collections.namedtuple("Ends", ["least", "most"])


def test_results_whose_classes_have_no_name_to_be_saved_under():
    x = randn(3, 4)
    most, ends = package.lower(export(Lambda(lambda x: (x.max(0), Ends(x.min(), x + 1))), (x,)))(x)
    assert_close((most.values, most.indices, ends.least), (*x.max(0), x.min()))


def test_an_integer_stands_for_a_baked_float():
    program = package.lower(export(Lambda(torch.mul), (randn(2), 2.0)), cpu_only=True)
    assert_close(program(torch.ones(2), 2), torch.full((2,), 2.0))
    with pytest.raises(package.Error, match="baked"):
        program(torch.ones(2), 3)


def test_a_model_on_the_meta_device_is_explained_but_not_lowered():
    def exported():
        layers = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 256))
        return export(layers, (randn(3, 256),))

    real = package.explain(exported(), quantize="int8").report
    with torch.device("meta"):
        weightless = exported()
    report = package.explain(weightless, quantize="int8").report
    assert report["dispatches"] == real["dispatches"]
    assert report["program_bytes"] == pytest.approx(real["program_bytes"], rel=0.05)
    with pytest.raises(package.Error, match="meta"):
        package.lower(weightless)


@pytest.mark.parametrize(
    "function",
    [lambda x: (x + 1).as_strided((2, 2), (1, 2)), lambda x: x.reshape(-1).add_(1) + x.sum()],
)
def test_an_input_is_laid_out_as_its_example_where_that_matters(function):
    def by_rows():
        return torch.arange(6.0).view(2, 3)

    def by_columns():
        return by_rows().t().contiguous().t()

    for like, unlike in ((by_rows, by_columns), (by_columns, by_rows)):
        program = package.lower(export(Lambda(function), (like(),)), cpu_only=True)
        assert_close(program(like()), function(like()))
        for given in (unlike(), np.asarray(unlike())):
            with pytest.raises(package.Error, match="laid out"):
                program(given)


def test_elsewhere_any_layout_will_do():
    def function(x):
        return (x * 2).reshape(-1).relu_() + x.flatten()

    x = randn(3, 2).t()
    program = package.lower(export(Lambda(function), (x.contiguous(),)), cpu_only=True)
    assert_close(program(x), function(x))
