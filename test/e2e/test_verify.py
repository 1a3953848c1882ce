import json

import numpy as np
import pytest
import torch
from harness import Lambda, eager_results
from torch import nn
from torch.export import Dim, export

import pumice as package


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
    assert "cosine 1.0" not in said[: said.index("small values")]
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
    calls = verify(pumice, archive, "--bound", "inputs_1:0=100")["calls"][:3]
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


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16])
def test_generated_samples_span_their_dtype(pumice, dtype):
    archive = pumice.export(lambda x: x.float(), (torch.ones(3, 32, 32, dtype=dtype),))
    usual, loud = verify(pumice, archive)["calls"]
    assert usual["outputs"][0]["max_magnitude"] >= 0.99 * torch.iinfo(dtype).max
    assert "large integers" in loud["name"]


def test_generated_ids_span_their_table_and_a_mask_stays_a_mask(pumice):
    table = torch.arange(5000.0)
    call = torch.zeros(2, 200, dtype=torch.int64), torch.ones(2, 200, dtype=torch.int64)
    archive = pumice.export(lambda ids, keep: (table[ids], keep.float()), call)
    ids, keep = verify(pumice, archive)["calls"][0]["outputs"]
    assert ids["max_magnitude"] > 4900
    assert keep["max_magnitude"] == 1


def test_generated_values_are_ones_that_give_numbers(pumice):
    archive = pumice.export(lambda x: x.log().sum(), (torch.ones(64),))
    assert verify(pumice, archive)["calls"][0]["outputs"][0]["max_magnitude"] > 10


def test_a_size_of_zero_is_tried(pumice):
    shapes = ({0: Dim("rows", min=0, max=9)},)
    result = verify(pumice, pumice.export(lambda x: x.sum(0), (torch.ones(4, 3),), shapes))
    assert [call["skipped"] for call in result["calls"] if call["name"].endswith("= 0")] == [""]


def test_a_tiny_result_must_be_right_unless_it_is_noise(pumice):
    call = (torch.randn(8, 33),)
    arguments = (*pumice.save_calls([call]), "--expected", "torch.npz")

    def function(x):
        return x * 1e-9, (x - x.mean(1, keepdim=True)).mean(1)

    archive = pumice.export(function, call)
    tiny, noise = (result.numpy() for result in function(*call))
    np.savez(pumice.folder / "torch.npz", tiny * 0.5, noise + 2e-8)
    found = verify(pumice, archive, *arguments, status=1)["calls"][0]["expected"]
    assert [output["agrees"] for output in found] == [False, True]


def test_small_values_are_tried(pumice):
    archive = pumice.export(lambda x: x * 2, (torch.randn(64),))
    quiet = verify(pumice, archive)["calls"][1]
    assert "small values" in quiet["name"]
    assert 0 < quiet["outputs"][0]["max_magnitude"] < 0.01


def test_a_chaotic_state_is_no_drift(pumice):
    class Chaotic(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("state", torch.zeros(8))

        def forward(self, x):
            return self.state.copy_((self.state * 2.5 + x).sin() * 1.3) * 1

    call = (torch.rand(8),)
    result = verify(pumice, pumice.export(Chaotic(), call), *pumice.save_calls([call]))
    assert "long run" in result["calls"][-1]["name"]


def test_one_step_is_forgiven_only_where_floats_were_rounded(pumice):
    call = torch.rand(64), torch.arange(64)

    def function(x, n):
        return (x * 200).to(torch.uint8), n * 2, x.view(8, 8).argmax(1)

    arguments = pumice.export(function, call), *pumice.save_calls([call]), "--expected", "torch.npz"

    def agreement(count, step):
        results = [result.numpy() for result in function(*call)]
        for result in results:
            result[:count] += step
        np.savez(pumice.folder / "torch.npz", *results)
        return [x["agrees"] for x in verify(pumice, *arguments, status=1)["calls"][0]["expected"]]

    assert agreement(3, 1) == [True, False, False]
    assert agreement(3, 2) == [False, False, False]
    assert agreement(64, 1) == [False, False, False]


def test_random_results_are_compared_with_the_cpu_alone():
    noisy = export(Lambda(lambda x: (x + torch.randn_like(x), x * 2)), (torch.ones(50),))
    result = package.verify(noisy)
    assert result, result
    assert ["random" in comparison.remark for comparison in result.comparisons] == [True, False]
    assert not package.verify(noisy, reference=Lambda(lambda x: (x, x * 3)))


def test_the_original_module_shows_a_branch_on_a_size_of_one():
    class Pooled(nn.Module):
        def forward(self, x, *, scale):
            return (x if x.shape[0] == 1 else x - x.mean(0)) * scale

    shapes = {"x": {0: Dim.AUTO, 1: Dim.AUTO}, "scale": None}
    exported = export(Pooled(), (torch.randn(4, 3),), {"scale": 2}, dynamic_shapes=shapes)
    assert "on the exported module" in repr(package.verify(exported))
    result = package.verify(exported, reference=Pooled())
    assert not result
    assert result.comparisons[0].passed
    assert "Differs from PyTorch, on the original module" in repr(result)
    assert "tries a size of 1: [1, 3]" in repr(result)
    assert "agrees." not in repr(result)


def test_python_compares_changed_inputs_and_shares_the_commands_tolerance(pumice):
    exported = export(Lambda(lambda x: x.add_(1) * 2), (torch.ones(3),))
    assert package.verify(exported)
    assert not package.verify(exported, reference=Lambda(lambda x: (x + 1) * 2))
    for factor, passes in ((1.008, True), (1.015, False)):
        other = Lambda(lambda x, factor=factor: x.add_(1) * 2 * factor)
        assert bool(package.verify(exported, reference=other, precision="fp16")) == passes


def test_decomposing_is_advised_only_where_it_helps(pumice):
    archive = pumice.export(lambda x: torch.linalg.ldl_factor(x)[0], (torch.randn(3, 3),))
    assert "run_decompositions" not in pumice("lower", archive, status=3).stderr
