"""What `--quantize int4` learns from made-up calls and from calibration calls."""

import os
import subprocess

import numpy as np
import pytest
import torch
from harness import Holder, assert_matches, eager_results
from torch import nn, randn
from torch.export import Dim

ROWS = ({0: Dim("rows", min=1, max=4096)},)
INT4 = ("--quantize", "int4")


def error_of(pumice, lowered, model, call):
    [actual], [expected] = pumice.run(lowered.program, [call]), eager_results(model, [call])
    difference = actual["output_0"] - expected["output_0"]
    return np.linalg.norm(difference) / np.linalg.norm(expected["output_0"])


def bits_of(lowered):
    return {weight["name"]: weight["bits"] for weight in lowered.report["weights"]}


def normal_layer(inputs, outputs):
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.normal_(layer.weight, std=inputs**-0.5)
    return layer


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_made_up_calls_find_the_large_channels(pumice, dtype):
    """Rounding normal weights to the nearest of 16 levels costs 7% or more."""
    gains = torch.ones(200).index_fill(0, torch.arange(5, 200, 32), 40)
    model = Holder(
        lambda m, x: m.layer(x * m.gains).float(), layer=normal_layer(200, 70), gains=gains
    )
    call = (randn(50, 200, dtype=dtype),)
    lowered = pumice.lower(pumice.export(model.to(dtype), call, (ROWS,)), *INT4)
    (weight,) = lowered.report["weights"]
    error = error_of(pumice, lowered, model, call)
    assert weight["bits"] == 4 and "made-up" in weight["reason"]
    assert error < 0.025
    assert weight["error"] == pytest.approx(error, rel=0.25)


@pytest.mark.parametrize("width", [77, 2100])
def test_calibration_makes_up_for_errors_along_correlated_channels(pumice, width):
    mixing = randn(8, width)

    def typical(rows):
        return (randn(rows, 8) @ mixing + 0.1 * randn(rows, width),)

    model, call = normal_layer(width, 40), typical(64)
    archive = pumice.export(model, call, ROWS)
    paths = [pumice.folder / f"typical{rows}.npz" for rows in (600, 300)]
    for path, rows in zip(paths, (600, 300), strict=True):
        np.savez(path, typical(rows)[0].numpy())
    calls = [f"--calibration={path}" for path in paths]
    for flags in (INT4, ("--quantize", "int8")):
        plain = error_of(pumice, pumice.lower(archive, *flags), model, call)
        calibrated = pumice.lower(archive, *flags, *calls)
        assert error_of(pumice, calibrated, model, call) < 0.5 * plain
        assert "900 rows" in calibrated.report["weights"][0]["reason"]


class Branches(nn.ModuleList):
    """The layers are alike in shape and in their own error, but one counts for more."""

    def __init__(self, loud, gain, width=76):
        super().__init__(normal_layer(width, 48) for _ in range(16))
        self.register_buffer("gains", torch.ones(16).index_fill(0, torch.tensor(loud), gain))

    def forward(self, x):
        return sum(layer(x) * gain for layer, gain in zip(self, self.gains, strict=True))


@pytest.mark.parametrize(("loud", "gain", "bits"), [(3, 1, 4), (11, 1.8, 5), (0, 4, 6), (6, 50, 8)])
def test_more_bits_go_to_the_weight_that_causes_most_error(pumice, loud, gain, bits):
    model, call = Branches(loud, gain), (randn(5, 76),)
    archive = pumice.export(model, call, ROWS)
    lowered = pumice.lower(archive, *INT4)
    assert bits_of(lowered) == {f"{i}.weight": bits if i == loud else 4 for i in range(16)}
    # Each bit halves a layer's error, so the kernels must have read them all.
    loud_error = gain * 15 / (2**bits - 1)
    expected = 0.072 * ((15 + loud_error**2) / (15 + gain**2)) ** 0.5
    assert error_of(pumice, lowered, model, (randn(40, 76),)) == pytest.approx(expected, rel=0.2)
    assert error_of(pumice, lowered, model, (randn(1, 76),)) == pytest.approx(expected, rel=0.5)
    assert f"{bits} bits" in pumice("explain", archive, *INT4).stdout


def test_a_program_does_not_depend_on_the_number_of_cores(pumice):
    model = nn.Sequential(normal_layer(300, 900), nn.GELU(), normal_layer(900, 200))
    archive = pumice.export(model, (randn(2, 300),), ROWS)
    flags = [*INT4, "--calibration", *pumice.save_calls([(randn(300, 300),)])]
    everywhere = pumice.lower(archive, *flags).program.read_bytes()
    command = ["pumice", "lower", archive, "-o", "alone.pumice", *flags, *pumice.extra_flags]
    core = {min(os.sched_getaffinity(0))}
    subprocess.run(
        command, cwd=pumice.folder, check=True, preexec_fn=lambda: os.sched_setaffinity(0, core)
    )
    assert (pumice.folder / "alone.pumice").read_bytes() == everywhere


def test_a_model_that_refuses_every_made_up_call_is_still_quantized(pumice):
    def function(m, x):
        torch._assert_async((x > 100).all(), "the inputs are large")
        return m.second(m.first(x))

    model = Holder(function, first=normal_layer(64, 64), second=normal_layer(64, 64))
    call = (torch.rand(30, 64) * 900 + 101,)
    lowered = pumice.lower(pumice.export(model, call), *INT4)
    assert all("weights alone" in weight["reason"] for weight in lowered.report["weights"])
    assert error_of(pumice, lowered, model, call) < 0.15


def test_the_report_says_why_a_weight_was_left_alone(pumice):
    layers = {name: normal_layer(64, 64) for name in ("kept", "wide", "plain")}
    model = Holder(lambda m, x: m.plain(m.wide(m.kept(x))) @ m.table, table=randn(64, 64), **layers)
    flags = [*INT4, "--no-quantize-module", "kept", "--int8-module", "wide"]
    weights = pumice.lower(pumice.export(model, (randn(2, 64),)), *flags).report["weights"]
    assert [weight["bits"] for weight in weights] == [32, 8, 4, 32]
    for weight, phrase in zip(
        weights, ["module kept", "module wide", "int4", "buffer"], strict=True
    ):
        assert phrase in weight["reason"]


def test_calibration_calls_that_are_not_finite_or_not_accepted(pumice):
    model, call = normal_layer(64, 64), (randn(40, 64),)
    archive = pumice.export(model, call, ROWS)
    spoiled = randn(300, 64).index_fill(0, torch.tensor([7, 299]), torch.nan)
    (path,) = pumice.save_calls([(spoiled,)])
    lowered = pumice.lower(archive, *INT4, "--calibration", path)
    assert "298 rows" in lowered.report["weights"][0]["reason"]
    assert error_of(pumice, lowered, model, call) < 0.09
    (path,) = pumice.save_calls([(randn(3, 65),)])
    message = pumice("lower", archive, *INT4, "--calibration", path, status=1).stderr
    assert str(path) in message and "65" in message


def test_verify_holds_a_calibrated_program_to_the_unquantized_model(pumice):
    archive = pumice.export(normal_layer(64, 64), (randn(8, 64),))
    (path,) = pumice.save_calls([(randn(8, 64),)])
    pumice("verify", archive, *INT4, "--calibration", path)
    verify = [
        "verify",
        archive,
        "--program",
        pumice.lower(archive, *INT4, "--calibration", path).program,
    ]
    assert "--max-quantization-error" in pumice(*verify, status=2).stderr
    pumice(*verify, "--max-quantization-error", 0.3)
    pumice(*verify, "--max-quantization-error", 0.001, status=1)


def test_a_transposed_or_sliced_weight_gives_what_a_dense_one_does(pumice):
    dense, call = randn(40, 72), (randn(3, 72),)
    stored = [dense, dense.T.contiguous().T, torch.cat([dense, dense], 1)[:, 72:]]
    results = []
    for weight in stored:
        model = Holder(lambda m, x: x @ m.weight.T, weight=nn.Parameter(weight))
        results += pumice.run(pumice.lower(pumice.export(model, call), *INT4).program, [call])
    for result in results[1:]:
        assert_matches(result["output_0"], results[0]["output_0"], 1e-6)
