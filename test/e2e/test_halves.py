"""`--precision fp16` costs rounding and nothing else: a call is right, or fails with the remedy."""

import re

import numpy as np
import pytest
import torch
from harness import Holder, assert_matches, eager_results
from torch import nn
from torch.nn import functional as F

import pumice as package

FP16 = ["--precision", "fp16"]
HALF_TOLERANCE = 4e-3
BFLOAT_TOLERANCE = 2e-2


@pytest.fixture(params=["native", "adreno"])
def flags(request):
    return [*FP16, "--target", request.param]


def scaled(layer, factor):
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter *= factor
    return layer


class Residual(nn.Module):
    """Its stream grows with its input, as T5's does, and `finish` would hide an infinity."""

    def __init__(self, finish):
        super().__init__()
        self.up, self.down = scaled(nn.Linear(32, 64), 30), scaled(nn.Linear(64, 32), 30)
        self.head, self.finish = nn.Linear(32, 8), finish

    def forward(self, x):
        x = x + self.down(self.up(x).relu())
        return self.finish(self.head(F.rms_norm(x, (32,))))


@pytest.mark.parametrize("finish", [torch.tanh, lambda x: x.argmax(-1)], ids=["tanh", "argmax"])
def test_an_overflow_fails_the_call_and_calibration_cures_it(pumice, flags, finish):
    model, quiet = Residual(finish).eval(), (torch.randn(20, 32),)
    loud = (quiet[0] * 2000,)
    archive = pumice.export(model, quiet)
    program = pumice.lower(archive, *flags).program
    pumice.compare(program, model, [quiet], HALF_TOLERANCE)
    message = pumice.refusal(program, loud)
    assert "65504" in message and "--calibration" in message
    assert "'up'" in message or "'down'" in message

    lowered = pumice.lower(archive, *flags, "--calibration", *pumice.save_calls([loud]))
    pumice.compare(lowered.program, model, [loud, quiet], HALF_TOLERANCE)
    assert any("in calibration" in kept["reason"] for kept in lowered.report["kept_in_fp32"])
    assert "f16" in {tensor["dtype"] for tensor in lowered.report["tensors"]}


def test_bfloat16_products_take_halves_under_the_same_rules(pumice, flags):
    model, quiet = Residual(torch.tanh).eval().bfloat16(), (torch.randn(20, 32).bfloat16(),)
    loud = (quiet[0] * 2000,)
    archive = pumice.export(model, quiet)
    lowered = pumice.lower(archive, *flags)
    pumice.compare(lowered.program, model, [quiet], BFLOAT_TOLERANCE)
    assert "f16" in {tensor["dtype"] for tensor in lowered.report["tensors"]}
    assert "65504" in pumice.refusal(lowered.program, loud)
    lowered = pumice.lower(archive, *flags, "--calibration", *pumice.save_calls([loud]))
    pumice.compare(lowered.program, model, [loud, quiet], BFLOAT_TOLERANCE)


def test_a_bfloat16_operand_may_be_squared_many_times(pumice):
    def run(x, weight):
        for _ in range(34):
            x = x * x
        return x @ weight

    calls = [(torch.randint(-1, 2, (8, 32)).bfloat16(), torch.randn(32, 16).bfloat16())]
    pumice.check(run, calls, flags=FP16, tolerance=BFLOAT_TOLERANCE)


class Memory(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("entries", torch.randn(1, 2, 40, 16).bfloat16())

    def forward(self, x, places):
        self.entries.index_copy_(2, places, x)
        return F.scaled_dot_product_attention(x, self.entries, self.entries)


def test_a_bfloat16_cache_is_kept_in_halves_and_read_as_it_was_written():
    model, places = Memory(), torch.tensor([7, 0, 39])
    x = torch.randn(1, 2, 3, 16).bfloat16()
    program = package.lower(torch.export.export(Memory(), (x, places)), precision="fp16")
    assert "bf16" not in {t["dtype"] for t in program.report["tensors"] if t["name"] == "entries"}
    program.write_state("entries", model.entries.float().numpy())
    assert_matches(
        program(x, places).float().numpy(), model(x, places).float().numpy(), BFLOAT_TOLERANCE
    )
    assert_matches(program.read_state("entries"), model.entries.float().numpy(), 1e-7)
    with pytest.raises(package.Error, match="too large for halves"):
        program.write_state("entries", model.entries.float().numpy() * 1e6)
    with pytest.raises(package.Error, match="65504"):
        program(x * 1e6, places)


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_bfloat16_weights_that_no_half_holds(pumice, flags, factor):
    layers = scaled(nn.Linear(32, 32), factor), scaled(nn.Linear(32, 32, bias=False), 1 / factor)
    calls = [(torch.randn(20, 32).bfloat16(),)]
    pumice.check(nn.Sequential(*layers).bfloat16(), calls, flags=flags, tolerance=BFLOAT_TOLERANCE)


def test_python_calibrates_from_tuples_and_finds_faint_values():
    model = nn.Sequential(*(nn.Linear(32, 32, bias=False) for _ in range(3))).eval()
    x = torch.randn(20, 32) * 1e-7
    exported = torch.export.export(model, (x,))
    program = package.lower(exported, precision="fp16", calibration=[(x,)])
    expected = model(x).detach()
    assert (program(x) - expected).abs().max() < HALF_TOLERANCE * expected.abs().max()
    with pytest.raises(TypeError, match="tuple of arguments"):
        package.lower(exported, precision="fp16", calibration=[x])
    with pytest.raises(package.UsageError, match="no effect"):
        package.lower(exported, calibration=[(x,)])


def test_an_infinity_that_the_model_was_given_is_no_overflow(pumice, flags):
    model = nn.Sequential(nn.Conv1d(8, 8, 1, groups=8), nn.Conv1d(8, 8, 3, groups=8))
    x = torch.randn(1, 8, 40)
    x[0, 3, 7] = torch.inf
    pumice.check(model, [(x,)], flags=flags, tolerance=HALF_TOLERANCE)


@pytest.mark.parametrize("target", ["adreno", "mali"])
def test_a_phone_multiplies_in_halves_and_long_sums_stay_accurate(pumice, target):
    model = nn.Conv2d(1024, 8, 3, bias=False)
    nn.init.uniform_(model.weight)
    x = torch.rand(1, 1024, 6, 6)
    # In the second call, runs of terms pass the largest half.
    report = pumice.check(
        model, [(x,), (x * 60000,)], flags=[*FP16, "--target", target], tolerance=2e-3
    )
    assert any("outer-halves" in kernel["kind"] for kernel in report["kernels"])


@pytest.mark.parametrize("target", ["adreno", "mali"])
def test_a_phone_shares_a_long_sum_with_few_results_among_invocations(pumice, target):
    model, calls = nn.Sequential(nn.Linear(1013, 43), nn.ReLU()), [(torch.randn(21, 1013),)]
    report = pumice.check(model, calls, flags=[*FP16, "--target", target], tolerance=2e-3)
    assert any(re.search("outer-halves.* split=[24]", x["kind"]) for x in report["kernels"])


@pytest.mark.parametrize("column", range(4))
def test_a_run_of_halves_that_overflows_in_any_one_lane_is_done_again(pumice, column):
    layer = nn.Linear(64, 32, bias=False)
    nn.init.constant_(layer.weight, 0.01)
    layer.weight.data[column] = 8
    calls = [(torch.full((40, 64), 2000.0),)]
    report = pumice.check(layer, calls, flags=[*FP16, "--target", "adreno"], tolerance=2e-3)
    assert any("outer-halves" in kernel["kind"] for kernel in report["kernels"])


def test_an_entry_too_large_for_a_cache_of_halves_fails_the_call(pumice, flags):
    def recall(m, at, entry, query):
        return query @ m.cache.index_copy_(0, at, entry).T

    model = Holder(recall, cache=torch.zeros(16, 32))
    quiet = (torch.tensor([3]), torch.randn(1, 32), torch.randn(8, 32))
    program = pumice.lower(pumice.export(model, quiet), *flags).program
    pumice.compare(program, model, [quiet], HALF_TOLERANCE)
    assert "65504" in pumice.refusal(program, (quiet[0], quiet[1] * 1e6, quiet[2]))


def test_float32_state_does_not_drift(pumice, flags):
    def listen(m, x):
        m.mean.copy_(m.mix(m.mean) + 1e-4 * m.inner(x))
        return m.mean * 1

    mix = nn.Linear(16, 16, bias=False)
    nn.init.eye_(mix.weight)
    model = Holder(listen, mix=mix, inner=nn.Linear(16, 16), mean=torch.ones(4, 16))
    pumice.check(model, [(torch.randn(4, 16),)] * 40, flags=flags, tolerance=2e-5)


@pytest.mark.parametrize("factor", [1e-8, 1e7])
def test_weights_that_a_half_cannot_hold(pumice, flags, factor):
    first = scaled(nn.Linear(32, 32, bias=False), factor)
    second = scaled(nn.Linear(32, 32, bias=False), 1 / factor)
    model = nn.Sequential(first, nn.ReLU(), second, nn.Linear(32, 8))
    pumice.check(model, [(torch.randn(20, 32),)], flags=flags, tolerance=HALF_TOLERANCE)


def test_quiet_sound_keeps_its_logarithm(pumice, flags):
    def log_mel(m, sound):
        return (m.bands(m.filters(sound).square().mT) + 1e-12).log()

    bands = nn.Linear(24, 8, bias=False)
    nn.init.uniform_(bands.weight)
    model = Holder(log_mel, filters=nn.Conv1d(1, 24, 32, 16, bias=False), bands=bands)
    pumice.check(model, [(torch.randn(1, 1, 800) * 1e-4,)], flags=flags, tolerance=1e-3)


def test_positions_in_a_wide_frame(pumice, flags):
    def warp(m, frame):
        across = torch.arange(1920.0) + m.flow(frame)[:, 0]
        grid = torch.stack([across / 1919 * 2 - 1, torch.zeros_like(across)], -1)
        return F.grid_sample(frame, grid, align_corners=True)

    model = Holder(warp, flow=nn.Conv2d(3, 2, 3, padding=1))
    pumice.check(model, [(torch.rand(1, 3, 3, 1920),)], flags=flags, tolerance=HALF_TOLERANCE)


def test_a_mask_of_the_lowest_float_in_the_shape_of_the_scores(pumice, flags):
    def attend(q, k, mask):
        return (q @ k.mT + mask).softmax(-1)

    mask = torch.zeros(2, 12, 12).masked_fill(torch.rand(2, 12, 12) < 0.4, torch.finfo().min)
    mask[0, 0] = torch.finfo().min
    call = (torch.randn(2, 12, 8) / 2, torch.randn(2, 12, 8) / 2, mask)
    pumice.check(attend, [call], flags=flags, tolerance=HALF_TOLERANCE)


def test_large_scores_keep_their_differences(pumice, flags):
    """The weights are a result too, so the scores are stored. A half at 1,000 has steps of 0.5."""

    def attend(q, k, v):
        weights = (q @ k.mT + 1000).softmax(-1)
        return weights, weights @ v

    call = tuple(torch.randn(2, 40, 8) / 2 for _ in range(3))
    pumice.check(attend, [call], flags=flags, tolerance=HALF_TOLERANCE)


OWN_ELEMENTS = {
    "argmax": lambda h: h.argmax(1),
    "pooled indices": lambda h: F.max_pool2d(h, 2, return_indices=True)[1],
    "largest": lambda h: h == h.amax(1, keepdim=True),
    "median": lambda h: h == h.median(-1, keepdim=True).values,
    "gathered": lambda h: h == h.gather(1, h.argmin(1, keepdim=True)),
}


@pytest.mark.parametrize("name", OWN_ELEMENTS)
def test_an_element_is_found_again_where_it_is_computed_twice(pumice, flags, name):
    """The halves are exact here, but not their gated product, which each of its users computes."""

    class Gated(nn.Module):
        def __init__(self):
            super().__init__()
            self.mix = nn.Conv2d(8, 8, 1, bias=False)
            self.mix.weight.data = torch.eye(8).flip(0)[..., None, None]

        def forward(self, x):
            gate, signal = self.mix(x).chunk(2, 1)
            return OWN_ELEMENTS[name](gate.sigmoid() * signal)

    pumice.check(Gated(), [(torch.randn(1, 8, 6, 6).half().float(),)], flags=flags)


def test_no_guess_of_a_size_decides_a_precision(pumice):
    model, call = Residual(torch.tanh), (torch.randn(3, 32),)
    archive = pumice.export(model, call, ({0: torch.export.Dim("rows")},))

    def halves(bound):
        report = pumice.lower(archive, *FP16, "--bound", f"x:0={bound}").report
        return {tensor["name"] for tensor in report["tensors"] if tensor["dtype"] == "f16"}

    assert halves(4) == halves(100_000) != set()


def test_textures_round_as_buffers_do(pumice):
    model = nn.Sequential(*(nn.Conv2d(16, 16, 1, bias=False) for _ in range(6)))
    for layer in model:
        nn.init.uniform_(layer.weight, 0, 1 / 8)
    call = (torch.rand(1, 16, 12, 12),)
    archive, expected = pumice.export(model, call), eager_results(model, [call])[0]["output_0"]

    def error(storage):
        program = pumice.lower(archive, *FP16, "--storage", storage).program
        return np.linalg.norm(pumice.run(program, [call])[0]["output_0"] - expected)

    assert error("texture") <= 1.2 * error("buffer")
