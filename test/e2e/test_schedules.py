"""Every legal algorithm and schedule gives PyTorch's answer, and each kind of them is drawn."""

import json
import re

import pytest
import torch
import torch.ao.quantization.fx._decomposed
from harness import ROOT, Holder
from torch import nn, randint, randn
from torch.export import Dim
from torch.nn import functional as F

SEEDS = range(4)
LENGTH = Dim("n", min=2, max=6000)


def lengths(make, *sizes):
    return [make(size) for size in sizes]


def sums():
    def run(m, x, picture):
        return x.sum(1), x.softmax(1), m.norm(picture), x[:, :2000] @ m.tall

    model = Holder(run, norm=nn.GroupNorm(2, 8), tall=randn(2000, 20))
    return model, [(randn(5, 3001), randn(1, 8, 30, 31))], None


def products():
    def run(m, picture, tokens):
        return m.depthwise(m.convolution(picture).relu()), m.linear(tokens) + tokens

    layers = {"convolution": nn.Conv2d(10, 36, 3), "depthwise": nn.Conv2d(36, 36, 3, groups=36)}
    model = Holder(run, linear=nn.Linear(72, 72), **layers)
    calls = lengths(lambda n: (randn(1, 10, 13, 14), randn(n, 72)), 37, 1, 2)
    return model, calls, ((None, {0: Dim("rows", max=64)}),)


def attention():
    def run(m, q, k, v):
        fixed = F.scaled_dot_product_attention(m.tokens * q.mean(), m.tokens, m.tokens)
        return F.scaled_dot_product_attention(q, k, v, enable_gqa=True), fixed

    def call(queries, keys):
        return randn(1, 4, queries, 16), randn(1, 2, keys, 16), randn(1, 2, keys, 16)

    keys = {2: Dim("keys", max=2048)}
    calls = [call(21, 50), call(1, 1100), call(2, 33), call(1, 3)]
    return Holder(run, tokens=randn(2, 18, 12)), calls, (({2: Dim("queries", max=32)}, keys, keys),)


def orders():
    def run(m, x):
        whole = (x * 8).long()
        return x.cumsum(1), *whole.sort(stable=True), *x.topk(2), torch.isin(whole[0], whole[1] * 3)

    return Holder(run), lengths(lambda n: (randn(2, n),), 5003, 2, 257), (({1: LENGTH},),)


def scatters():
    def run(m, rows, at):
        counts = torch.zeros(40, dtype=torch.long).index_add(0, at, at - 7)
        sums = torch.zeros(40, 8).index_add(0, at, rows)
        return sums, sums[:, 0].scatter_add(0, m.places, m.amounts), counts

    calls = lengths(lambda n: (randn(n, 8), randint(40, (n,))), 1500, 3)
    model = Holder(run, places=randint(30, (200,)), amounts=randn(200))
    return model, calls, (({0: LENGTH}, {0: LENGTH}),)


def transforms():
    def run(m, *signals):
        return [torch.view_as_real(torch.fft.rfft(signal)) for signal in signals]

    calls = lengths(lambda n: (randn(3, 360), randn(2, 211), randn(n)), 100, 2, 509)
    return Holder(run), calls, ((None, None, {0: Dim("samples", min=2, max=600)}),)


def recurrences():
    model = Holder(
        lambda m, x: m.gru(m.lstm(x)[0]), lstm=nn.LSTM(6, 18), gru=nn.GRU(18, 9, bidirectional=True)
    )
    return model, [(randn(11, 3, 6),)], None


def quantized_product():
    def rounded(x):
        whole = torch.ops.quantized_decomposed.quantize_per_tensor(x, 0.1, 0, -128, 127, torch.int8)
        return torch.ops.quantized_decomposed.dequantize_per_tensor(
            whole, 0.1, 0, -128, 127, torch.int8
        )

    return Holder(lambda m, x: F.linear(rounded(x), rounded(m.weight)), weight=randn(32, 64))


WORK = [sums, products, attention, orders, scatters, transforms, recurrences]


def kinds_in(report):
    choices = [kernel["schedule"] for kernel in report["kernels"]]
    choices += [entry["algorithm"] for entry in report["algorithms"]]
    return {choice["chosen"].split()[0] for choice in choices}


@pytest.mark.parametrize("work", WORK)
def test_every_drawn_schedule_gives_the_same_answer(pumice, work):
    model, calls, dynamic = work()
    archive = pumice.export(model, calls[0], dynamic)
    programs = set()
    for seed in SEEDS:
        halves = seed % 2 == 1
        flags = ["--target", ("native", "native", "android", "adreno")[seed], "--require-gpu"]
        flags += ["--schedule-seed", seed, "--precision", "fp16" if halves else "fp32"]
        program = pumice.lower(archive, *flags).program
        pumice.compare(program, model, calls, 4e-3 if halves else 1e-4)
        programs.add(program.read_bytes())
    assert len(programs) == len(SEEDS)


def ragged_products():
    def run(m, picture, tokens, many):
        hidden = m.wide(tokens).relu()
        features = m.second(m.first(picture).relu())
        return features, m.narrow(hidden) + tokens, hidden @ hidden.T, m.narrow(m.wide(many).tanh())

    convolutions = {"first": nn.Conv2d(3, 24, 1), "second": nn.Conv2d(24, 42, 3, 2, padding=1)}
    model = Holder(run, wide=nn.Linear(77, 302), narrow=nn.Linear(302, 77), **convolutions)
    calls = lengths(lambda n: (randn(2, 3, 19, 23), randn(n, 77), randn(523, 77)), 37, 3, 200)
    return model, calls, ((None, {0: Dim("rows", max=200)}, None),)


def ragged_attention():
    def run(m, q, k, v, mask):
        masked = F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)
        own = m.tokens * q.mean().cos()
        return masked, F.scaled_dot_product_attention(own, own, own, is_causal=True)

    def call(queries, keys):
        operands = randn(2, 6, queries, 40), randn(2, 2, keys, 40), randn(2, 2, keys, 72)
        return *operands, randn(queries, keys) + torch.linspace(-2, 2, keys)

    queries, keys = Dim.DYNAMIC(max=70), Dim.DYNAMIC(max=1500)
    sizes = {2: queries}, {2: keys}, {2: keys}, {0: queries, 1: keys}
    calls = [call(67, 131), call(1, 1101), call(2, 1499), call(5, 2)]
    return Holder(run, tokens=randn(3, 2, 99, 64)), calls, (sizes,)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("work", [ragged_products, ragged_attention])
def test_matrix_units_take_sizes_that_fill_no_tile(pumice, work, seed):
    model, calls, dynamic = work()
    flags = ["--target", "native", "--precision", "fp16", "--schedule-seed", seed, "--require-gpu"]
    program = pumice.lower(pumice.export(model, calls[0], dynamic), *flags).program
    pumice.compare(program, model, calls, 4e-3)


def test_an_atomic_scatter_takes_the_update_that_is_alone_in_its_workgroup(pumice):
    def count(at):
        return torch.zeros(40, dtype=torch.long).index_add(0, at, at + 1)

    calls = lengths(lambda n: (randint(40, (n,)),), 257, 256, 4097)
    kernels = pumice.check(count, calls, [{0: LENGTH}])["kernels"]
    assert any("atomic" in kernel["schedule"]["chosen"] for kernel in kernels)


def test_heads_that_share_keys_read_them_together(pumice):
    def run(m, q, k, v, last):
        visible = torch.arange(k.shape[2]) <= last[:, None]
        return F.scaled_dot_product_attention(q, k, v, visible, enable_gqa=True)

    def call(*last):
        operands = randn(1, 6, len(last), 24), randn(1, 2, 2000, 24), randn(1, 2, 2000, 20)
        return *operands, torch.tensor(last)

    calls, queries = [call(1999, 700), call(0), call(1201), call(2, 3, 4)], Dim("queries", max=4)
    sizes = (({2: queries}, None, None, {0: queries}),)
    table = json.loads(pumice("devices", "--json").stdout) | {"registerBudget": 255}
    table["tuning"] = {
        "few queries 6x2000": "split-keys parts=4",
        "attention float 8x3x500x24x20": "single-query threads=64 parts=4 heads=3",
    }
    (pumice.folder / "table.json").write_text(json.dumps(table))
    report = pumice.check(Holder(run), calls, sizes, flags=["--target", "table.json"])
    assert any("heads=3" in kernel["schedule"]["chosen"] for kernel in report["kernels"])


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_sifting_keeps_the_first_of_equal_keys(pumice, dtype):
    def rows(length):
        keys = randint(-40, 40, (5, length)).to(dtype)
        keys[1], keys[2, -3:] = 7, torch.tensor([-99, 99, 99])
        if dtype.is_floating_point:
            keys[3, 20:], keys[3, :4], keys[4, ::500] = torch.nan, torch.inf, torch.nan
        return (keys,)

    def run(m, keys):
        return [keys.sort(stable=True, descending=way).indices[:, :11] for way in (False, True)]

    def kept(m, keys):
        return [keys.topk(11, largest=way).indices for way in (False, True)]

    calls = lengths(rows, 3001, 2000, 6000)
    archive = pumice.export(Holder(kept), calls[0], (({1: Dim("n", min=2000, max=6000)},),))
    problem = pumice.lower(archive).report["algorithms"][0]["algorithm"]["problem"]
    table = {"base": "generic", "tuning": {problem: "sifting run=256 group=32"}}
    (pumice.folder / "table.json").write_text(json.dumps(table))
    lowered = pumice.lower(archive, "--target", "table.json", "--require-gpu")
    assert "sifting" in kinds_in(lowered.report)
    pumice.compare(lowered.program, Holder(run), calls)


@pytest.mark.parametrize("layer", [nn.GRU, nn.LSTM])
def test_a_small_cell_keeps_its_weights_in_registers(pumice, layer):
    model, calls = layer(6, 16, 2, bidirectional=True), [(randn(23, 1, 6),)]
    lowered = pumice.lower(pumice.export(model, calls[0]), "--target", "native")
    chosen = [kernel["schedule"]["chosen"] for kernel in lowered.report["kernels"]]
    assert any(re.match(r"resident .* unroll=3", setting) for setting in chosen)
    pumice.compare(lowered.program, model, calls)


def test_each_kind_in_the_manual_is_drawn_and_no_other(pumice):
    page = (ROOT / "docs" / "performance.md").read_text()
    listed = set(re.findall(r"^\|[^|]*\| `([a-z-]+)` \|", page, re.MULTILINE))

    def attend(m, x):
        return F.scaled_dot_product_attention(
            *m.three(x).view(1, 64, 3, 2, 64).permute(2, 0, 3, 1, 4)
        )

    extras = [
        (nn.Sequential(*(nn.Linear(256, 256) for _ in range(6))), [(randn(256, 256),)], None),
        (Holder(lambda m, x: x.topk(9).values), [(randn(40, 3000),)], None),
        (quantized_product(), [(randn(40, 64),)], None),
        (
            Holder(lambda m, x, at: x.index_copy(0, at, x)),
            [(randn(900), torch.randperm(900))],
            None,
        ),
        (Holder(attend, three=nn.Linear(128, 384)), [(randn(64, 128),)], None),
        (
            Holder(lambda m, *x: F.scaled_dot_product_attention(*x)),
            [(randn(1, 2, 1, 16),) + (randn(1, 2, 20, 16),) * 2],
            None,
        ),
    ]
    drawn = set()
    for model, calls, dynamic in [work() for work in WORK] + extras:
        archive = pumice.export(model, calls[0], dynamic)
        for seed in range(10):
            flags = [
                "--target",
                "adreno" if seed == 0 else "h100",
                "--schedule-seed",
                seed,
                "--precision",
                ("fp16", "fp32")[seed % 2],
            ]
            drawn |= kinds_in(
                json.loads(pumice("explain", archive, "--format", "json", *flags).stdout)
            )
    assert drawn == listed


def test_a_report_gives_each_schedule_its_reason_and_runner_up(pumice):
    model, calls, dynamic = products()
    archive = pumice.export(model, calls[0], dynamic)
    schedule = pumice.lower(archive).report["kernels"][0]["schedule"]
    assert schedule["reason"].startswith("estimated to be fastest")

    table = {"base": "generic", "tuning": {schedule["problem"]: schedule["runner_up"]}}
    (pumice.folder / "table.json").write_text(json.dumps(table))
    lowered = pumice.lower(archive, "--target", "table.json")
    assert lowered.report["kernels"][0]["schedule"]["chosen"] == schedule["runner_up"]
    pumice.compare(lowered.program, model, calls)
