import json

import numpy as np
import pytest
import torch
from harness import eager_results
from torch import nn
from torch.export import Dim


class Overflowing(nn.Module):
    """The middle's result is near a million, and the last layer brings it back."""

    def __init__(self):
        super().__init__()
        self.first = nn.Linear(16, 16)
        self.middle = nn.Linear(16, 16)
        self.last = nn.Linear(16, 16)
        self.middle.weight.data *= 4000
        self.first.weight.data *= 300
        self.last.weight.data *= 1e-3

    def forward(self, x):
        return self.last(self.middle(self.first(x)))


def verify(pumice, *arguments, status=0):
    return json.loads(pumice("verify", *arguments, "--json", status=status).stdout)


def test_an_fp16_overflow_names_its_module_and_fp32_module_cures_it(pumice):
    archive = pumice.export(Overflowing(), (torch.randn(5, 16),))
    said = pumice("verify", archive, "--precision", "fp16", status=1).stdout
    assert "in module middle" in said[said.index("The first fp16 overflow") :]
    assert "Add --fp32-module middle\n" in said
    assert "in module last" not in said
    assert "cosine 1.0" not in said
    assert verify(pumice, archive, "--precision", "fp16", "--fp32-module", "middle")["passed"]


def test_the_first_diverging_kernel_is_named(pumice):
    model = nn.Sequential(*(nn.Linear(16, 16, bias=False) for _ in range(3)))
    model[0].weight.data.fill_(64)
    # As halves, these weights cancel exactly.
    model[1].weight.data = torch.tensor([1 + 2**-12, -1]).repeat(16, 8)
    call = (torch.ones(4, 16),)
    arguments = pumice.export(model, call), *pumice.save_calls([call])

    assert verify(pumice, *arguments)["divergence"] is None
    result = verify(pumice, *arguments, "--precision", "fp16", status=1)
    assert result["overflow"] is None
    assert result["divergence"]["module"] == "1"
    assert result["divergence"]["nodes"] == ["linear_1"]
    assert result["divergence"]["deviation"]["max_error"] == pytest.approx(2)


def test_generated_calls_span_the_range_and_meet_the_guards(pumice):
    def function(x, y):
        torch._check(y.shape[0] % 5 == 3)
        return x.cumsum(0), y.sin()

    shapes = {0: Dim("rows", min=3, max=40)}, {0: Dim.AUTO}
    archive = pumice.export(function, (torch.randn(4, 3), torch.randn(8)), shapes)
    calls = verify(pumice, archive, "--bound", "inputs_1:0=100")["calls"]
    sizes = [[int(part.split(" = ")[1]) for part in call["name"].split(", ")] for call in calls]
    assert [call["skipped"] for call in calls] == ["", "", ""]
    assert all(length % 5 == 3 for _, length in sizes)
    assert sizes[0][0] <= 5 < sizes[1][0] < 38 <= sizes[2][0]
    assert sizes[2][1] == 98


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x):
        self.total += x
        return self.total * 2, x.argmax()


def test_expected_results_are_compared_call_by_call(pumice):
    calls = [(torch.randn(3),), (torch.randn(3),)]
    arguments = pumice.export(Counter(), calls[0]), *pumice.save_calls(calls)
    results = eager_results(Counter(), calls)
    for index, result in enumerate(results):
        np.savez(pumice.folder / f"torch{index}.npz", **result)
    expected = "--expected", "torch0.npz", "--expected", "torch1.npz"
    assert verify(pumice, *arguments, *expected)["passed"]

    np.savez(pumice.folder / "torch1.npz", results[1]["output_0"] * 1.01, results[1]["output_1"])
    second = verify(pumice, *arguments, *expected, status=1)["calls"][1]
    assert [output["agrees"] for output in second["outputs"]] == [True, True]
    assert [output["agrees"] for output in second["expected"]] == [False, True]
    assert verify(pumice, *arguments, *expected, "--tolerance", "0.02")["passed"]

    np.savez(pumice.folder / "torch1.npz", output_0=np.full(3, np.nan, np.float32), output_1=[0])
    said = pumice("verify", *arguments, *expected, status=1).stdout
    assert "3 of 3 elements differ in being NaN" in said
    assert "it is int64[], not int64[1]" in said

    np.savez(pumice.folder / "torch1.npz", logits=np.zeros(3))
    assert "'logits' is not an output" in pumice("verify", *arguments, *expected, status=1).stderr
    assert "once for each" in pumice("verify", *arguments, *expected[:2], status=2).stderr


def test_a_model_that_refuses_made_up_values_asks_for_real_ones(pumice):
    call = torch.randn(4), torch.tensor([9, 8])
    archive = pumice.export(lambda x, index: x[index - 8], call)
    assert "CALL.npz" in pumice("verify", archive, status=1).stderr
    assert verify(pumice, archive, *pumice.save_calls([call]))["passed"]
