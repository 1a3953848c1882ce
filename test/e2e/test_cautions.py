"""Guards that narrow the declared sizes, and training mode, are shown before a call fails."""

import json

import pytest
import torch
from torch import nn
from torch.export import Dim

SIDES = ({0: Dim.AUTO(min=28, max=1036), 1: Dim.AUTO(min=28, max=1036)},)


def all_but_its_own_size(x):
    patches = (x.shape[0] // 14) * (x.shape[1] // 14)
    return x + 1 if patches == 37 * 37 else x * 2


def landscape_only(x):
    return x * 2 if x.shape[1] > x.shape[0] else x + 1


@pytest.mark.parametrize(("function", "share"), [(all_but_its_own_size, 0), (landscape_only, 0.5)])
def test_a_guard_is_shown_with_a_size_that_is_refused(pumice, function, share):
    archive = pumice.export(function, (torch.ones(224, 300),), SIDES)
    lowered = pumice.lower(archive)
    (guard,) = lowered.report["guards"]
    assert guard["refused_share"] == pytest.approx(share, abs=0.03)
    for sizes in guard["refused"]:
        assert "traced" in pumice.refusal(lowered.program, (torch.ones(*sizes.values()),))

    example = ", ".join(f"{name} = {size}" for name, size in guard["refused"][0].items())
    assert example in pumice("lower", archive).stderr
    assert example in pumice("explain", archive, "--summary").stdout
    assert example in pumice("verify", archive).stdout


def test_a_model_that_takes_its_whole_range_has_nothing_to_show(pumice):
    model = nn.Sequential(nn.Linear(4, 4), nn.Dropout(), nn.BatchNorm1d(4))
    archive = pumice.export(model, (torch.ones(8, 4),), ({0: Dim.AUTO},))
    assert pumice("lower", archive).stderr == ""
    assert pumice.lower(archive).report["guards"] == []


def test_verify_and_bench_find_the_few_sizes_that_are_admitted(pumice):
    def function(x):
        torch._check(x.shape[0] % 97 == 5)
        torch._check(x.shape[1] > 2 * x.shape[0])
        return x.cos()

    archive = pumice.export(function, (torch.ones(102, 300),), SIDES)
    result = json.loads(pumice("verify", archive, "--json").stdout)
    assert result["refused_share"] > 0.98
    assert not any(call["skipped"] for call in result["calls"])
    timed = pumice("bench", pumice.lower(archive).program, "--iterations", 1, "--json").stdout
    rows, columns = json.loads(timed)["inputs"]["inputs_0"]
    assert rows % 97 == 5
    assert columns > 2 * rows


@pytest.mark.parametrize(
    ("layer", "trains"),
    [
        (nn.Dropout(), True),
        (nn.BatchNorm1d(4), True),
        (nn.Dropout(0), False),
        (nn.BatchNorm1d(4, track_running_stats=False), False),
    ],
)
def test_training_mode_draws_advice(pumice, form, layer, trains):
    exported = torch.export.export(nn.Sequential(layer).train(), (torch.randn(8, 4),))
    archive = pumice.folder / "model.pt2"
    torch.export.save(exported.run_decompositions() if form == "core" else exported, archive)
    assert ("model.eval()" in pumice("lower", archive, status=(0, 3)).stderr) == trains
    assert ("model.eval()" in pumice("explain", archive, "--summary").stdout) == trains


def test_a_reshape_that_refuses_only_an_empty_tensor_is_no_caution(pumice):
    sizes = ({0: Dim("rows", max=64)},)
    archive = pumice.export(lambda x: x.view(x.shape[0], -1, 2), (torch.randn(3, 6),), sizes)
    assert pumice.lower(archive).report["guards"] == []
