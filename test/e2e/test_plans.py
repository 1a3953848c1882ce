"""One file holds a baseline plan and faster ones, around one copy of the weights and the state."""

import json

import pytest
import torch
from harness import Holder, assert_matches, eager_results
from torch import nn


def remember(m, x):
    m.total.add_(m.inner(x).softmax(-1))
    m.count.add_(1)
    return m.outer(m.total / m.count)


@pytest.fixture
def model():
    layers = {"inner": nn.Linear(1024, 1024), "outer": nn.Linear(1024, 1024)}
    return Holder(remember, total=torch.zeros(24, 1024), count=torch.zeros(()), **layers)


def test_every_plan_that_the_device_can_run_gives_the_same_answers(pumice, model):
    calls = [(torch.randn(24, 1024),) for _ in range(2)]
    program = pumice.lower(pumice.export(model, calls[0]), "--precision", "fp16").program
    bench = json.loads(pumice("bench", program, "--iterations", 1, "--json").stdout)
    assert bench["plan"] != "baseline"
    expected = eager_results(model, calls)[1]["output_0"]
    for plan in (bench["plan"], "baseline"):
        assert_matches(pumice.run(program, calls, "--plan", plan)[1]["output_0"], expected, 4e-3)


@pytest.mark.parametrize(("precision", "has_matrices"), [("fp16", True), ("fp32", False)])
def test_plans_share_the_weights_and_must_be_of_use(pumice, model, precision, has_matrices):
    archive = pumice.export(model, (torch.randn(24, 1024),))
    (pumice.folder / "alone.json").write_text('{"base": "generic"}')
    alone = pumice.lower(archive, "--precision", precision, "--target", "alone.json").program
    assert "subgroups32" not in pumice("inspect", alone).stdout
    size = alone.stat().st_size

    program = pumice.lower(archive, "--precision", precision).program
    listing = pumice("inspect", program).stdout
    assert "subgroups32" in listing
    assert ("cooperativeMatrix" in listing) == has_matrices
    assert program.stat().st_size < 1.15 * size


def test_a_plan_for_other_devices_asks_for_their_subgroups_though_no_kernel_shuffles(pumice):
    program = pumice.lower(pumice.export(torch.relu, (torch.randn(9000),))).program
    assert "subgroupSizeControl" in pumice("inspect", program, "--plan", "subgroups32").stdout
