"""The forms that kernels take on a large GPU, their tiles, and the commands that time them."""

import json

import pytest
import torch
from torch import nn
from torch.export import Dim

HALF_TOLERANCE = 4e-3


@pytest.fixture
def large_gpu(pumice):
    """Writes this device's target file, with many compute units and the given tiles."""

    def write(tuning=None):
        target = json.loads(pumice("devices", "--json").stdout)
        path = pumice.folder / "large.json"
        path.write_text(
            json.dumps(
                target | {"computeUnits": 132, "registerBudget": 255, "tuning": tuning or {}}
            )
        )
        return path

    return write


class GatedBlock(nn.Module):
    def __init__(self, norm):
        super().__init__()
        self.norm = norm(72)
        nn.init.normal_(self.norm.weight)
        self.gate, self.up, self.down = nn.Linear(72, 90), nn.Linear(72, 90), nn.Linear(90, 72)

    def forward(self, x):
        normed = self.norm(x)
        return x + self.down(nn.functional.gelu(self.gate(normed)) * self.up(normed))


def profile(pumice, program, call):
    arguments = [program, *pumice.save_calls([call]), "--iterations", 1, "--profile", "--json"]
    return json.loads(pumice("bench", *arguments).stdout)["profile"]


@pytest.mark.parametrize(("norm", "large"), [(nn.RMSNorm, True), (nn.LayerNorm, False)])
def test_a_norm_and_a_gate_cost_no_dispatch_at_few_rows(pumice, large_gpu, norm, large):
    model = GatedBlock(norm)
    calls = [(torch.randn(rows, 72),) for rows in (5, 1, 2, 3, 1)]
    archive = pumice.export(model, calls[0], ({0: Dim("rows", min=1, max=40)},))
    program = pumice.lower(archive, "--target", large_gpu() if large else "generic").program
    pumice.compare(program, model, calls)
    assert [len(profile(pumice, program, calls[index])) for index in (2, 3)] == [2, 4]


@pytest.mark.parametrize("flags", [[], ["--schedule-seed", 1], ["--schedule-seed", 2]])
def test_a_norm_scales_the_sums_of_few_rows_of_any_size(pumice, flags):
    model = nn.Sequential(nn.RMSNorm(72, eps=1e-12), nn.Linear(72, 90))
    calls = [(torch.randn(2, 72) * torch.tensor([[size], [1]]),) for size in (1, 0, 1e-4, 1e4)]
    pumice.check(model, calls, flags=["--precision", "fp16", *flags], tolerance=HALF_TOLERANCE)


def test_every_count_of_rows_has_a_schedule(pumice, large_gpu):
    model = nn.Linear(64, 512)
    calls = [(torch.randn(rows, 64),) for rows in (*range(60, 0, -1), *range(505, 520))]
    archive = pumice.export(model, calls[0], ({0: Dim("rows", min=1, max=2048)},))
    lowered = pumice.lower(archive, "--precision", "fp16", "--target", large_gpu())
    assert pumice("inspect", lowered.program).stdout.count(" m=") > 1
    pumice.compare(lowered.program, model, calls, HALF_TOLERANCE)


class ResidualConvolution(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(12, 52, 3, padding=1)

    def forward(self, x, residual):
        return (self.convolution(x) + residual).relu().mean((2, 3))


def test_tune_times_tiles_and_lower_takes_the_fastest(pumice, large_gpu):
    model, call = ResidualConvolution(), (torch.randn(1, 12, 7, 9), torch.randn(1, 52, 7, 9))
    archive = pumice.export(model, call)
    flags = ["--precision", "fp16", "--target"]
    done = pumice(
        "tune", archive, "--candidates", 3, "-o", "tuned.json", "--json", *flags, large_gpu()
    )
    everything = json.loads(done.stdout)["timings"]
    assert {"sum", "rows", "matrix"} <= {timing["problem"].split()[0] for timing in everything}
    timings = [timing for timing in everything if timing["problem"].startswith("matrix")]
    assert len({timing["tile"] for timing in timings}) == 3
    fastest = min(timings, key=lambda timing: timing["microseconds"])
    tuned = json.loads((pumice.folder / "tuned.json").read_text())
    assert tuned["tuning"][fastest["problem"]] == fastest["tile"]

    # Sides of three fragments, several bands of results, split sums, and both kinds of buffering.
    form = "matrices m={} n={} k={} rows={} columns={} split={} slabs={}"
    for numbers in ((48, 48, 16, 2, 2, 1, 2), (96, 16, 32, 2, 1, 2, 1), (32, 96, 8, 2, 4, 1, 1)):
        tile = form.format(*numbers)
        program = pumice.lower(archive, *flags, large_gpu({fastest["problem"]: tile})).program
        pumice.compare(program, model, [call], HALF_TOLERANCE)
        row = next(row for row in profile(pumice, program, call) if tile in row["kernel"])
        assert "conv2d" in row["nodes"]
        assert row["flops"] == 2 * 7 * 9 * 52 * 12 * 3 * 3


def test_gelu_keeps_its_tails_and_special_values(pumice):
    special = torch.tensor([torch.nan, torch.inf, 1e30, -1e30, 0.0])
    model, calls = nn.GELU(), [(torch.linspace(-9, 9, 2001),), (special,)]
    archive = pumice.export(model, calls[0], ({0: Dim("count")},))
    for call, result in zip(calls, pumice.run(pumice.lower(archive).program, calls), strict=True):
        expected = model(call[0].double()).float()
        torch.testing.assert_close(
            torch.from_numpy(result["output_0"]), expected, equal_nan=True, rtol=1e-6, atol=1e-6
        )


def test_a_scatter_of_narrow_integers_starts_from_their_own_extremes(pumice):
    def extremes(index, *sources):
        return [
            x.new_ones(4).scatter_reduce(0, index, x, kind, include_self=False)
            for x in sources
            for kind in ("amin", "amax")
        ]

    values = torch.tensor([-7, -3, 5, 9])
    narrow = [values.to(dtype) for dtype in (torch.int8, torch.uint8, torch.int16)]
    pumice.check(extremes, [(torch.tensor([0, 0, 2, 2]), *narrow)])


def test_a_binding_stays_within_memory_that_was_planned_from_a_tighter_bound(pumice):
    calls = [(torch.randint(9, (4, rows, 96), dtype=torch.uint8),) for rows in (7, 10)]
    pumice.check(lambda x: x.chunk(4, 1)[3].clone(), calls, [{1: Dim.AUTO(max=17)}])


def test_a_scatter_whose_mask_never_holds_compiles(pumice):
    pumice.check(torch.pdist, [(torch.randn(1, 15),)])


class SmallestOfProducts(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.randn(5, 5))

    def forward(self, x):
        return (x * self.scale).argmin()


def test_texels_are_fetched_after_a_loop_of_dynamic_length(pumice):
    flags = ["--storage", "texture"]
    calls = [(torch.randn(rows, 2, 5, 5),) for rows in (7, 130)]
    pumice.check(SmallestOfProducts(), calls, ({0: Dim.AUTO},), flags=flags)
    calls = [(torch.randn(rows, 33), torch.randn(33, 12)) for rows in (11, 65)]
    pumice.check(lambda x, w: (x @ w).msort(), calls, [{0: Dim.AUTO(max=65)}, None], flags=flags)


def test_signs_are_copied_under_a_choice(pumice):
    def signed(x, y):
        return x.fmod(y), x ** y.round(), torch.where(y > 1, x.copysign(y - 2), x)

    pumice.check(signed, [(torch.randn(3, 31) * 2, torch.rand(3, 31) * 3 + 0.3)])
