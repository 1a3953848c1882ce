"""Graphs that arrive quantized, and weights that are quantized at lowering."""

import json
import re

import pytest
import torch
import torch.ao.quantization.fx._decomposed
import torch.nn.functional as F
from harness import Holder, assert_matches, cosine, eager_results
from torch import nn, randn
from torch.export import Dim

ops = torch.ops.quantized_decomposed
INT8 = (-128, 127, torch.int8)
ROWS = ({0: Dim("rows", min=1, max=40)},)
# A sum that lands on a rounding boundary may go either way.
ONE_STEP = 1.01 / 127


def through_int8(x, scale, zero):
    return ops.dequantize_per_tensor(
        ops.quantize_per_tensor(x, scale, zero, *INT8), scale, zero, *INT8
    )


def rows(width):
    return [(randn(n, width),) for n in (5, 1, 33)]


def test_quantizing_gives_the_same_integers(pumice, storage):
    def quantize(x, scales, zeros):
        return (
            ops.quantize_per_tensor(x, 0.013, 130, 0, 255, torch.uint8),
            ops.quantize_per_channel(x, scales[:, 0], zeros[:, 0], 0, *INT8),
            ops.quantize_per_channel_group(x, scales, zeros, -8, 7, torch.int8, 8),
        )

    call = (randn(5, 24), torch.rand(5, 3) / 9 + 0.01, torch.randint(-3, 3, (5, 3)))
    pumice.check(quantize, [call], flags=["--storage", storage])


class Int8Convolution(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("weight", torch.randint(-128, 128, (10, 6, 3, 3), dtype=torch.int8))
        self.register_buffer("scales", (torch.rand(10).double() + 0.5) / 600)

    def forward(self, x):
        weight = ops.dequantize_per_channel(self.weight, self.scales, None, 0, *INT8)
        return through_int8(F.conv2d(through_int8(x, 0.03, -40), weight, padding=1), 0.02, 0)


def test_a_convolution_pads_with_the_zero_point(pumice, storage):
    calls = [(randn(2, 6, 9, 11),)]
    pumice.check(Int8Convolution(), calls, tolerance=ONE_STEP, flags=["--storage", storage])


def test_activations_between_quantized_layers_stay_bytes(pumice):
    class Residual(nn.ModuleList):
        def forward(self, x):
            return through_int8(self[0](x) + self[1](x), 0.04, 0).mean((2, 3))

    archive = pumice.export(Residual([Int8Convolution(), Int8Convolution()]), (randn(1, 6, 9, 9),))
    tensors = pumice.lower(archive).report["tensors"]
    assert {tensor["dtype"] for tensor in tensors if tensor["role"] == "activation"} == {"i8"}


class Int8Layers(nn.Module):
    """Its sums pass 2**24, which single precision would round."""

    def __init__(self):
        super().__init__()
        self.register_buffer("matrix", torch.randint(100, 128, (37, 3001), dtype=torch.int8))
        self.register_buffer("filters", torch.randint(-128, 128, (8, 35, 3, 3), dtype=torch.int8))

    def forward(self, rows, image):
        matrix = ops.dequantize_per_tensor(self.matrix, 1.0, 0, *INT8)
        filters = ops.dequantize_per_tensor(self.filters, 0.5, 0, *INT8)
        pixels = ops.dequantize_per_tensor(image, 0.25, 9, 0, 255, torch.uint8)
        return (
            F.linear(ops.dequantize_per_tensor(rows, 1.0, 0, *INT8), matrix),
            F.conv_transpose2d(pixels, filters, stride=2, padding=1),
        )


@pytest.mark.parametrize("target", ["generic", "native"])
def test_products_of_bytes_are_exact(pumice, target):
    model = Int8Layers()
    image = torch.randint(256, (2, 8, 5, 7), dtype=torch.uint8)
    calls = [(torch.randint(100, 128, (n, 3001), dtype=torch.int8), image) for n in (5, 1, 40)]
    archive = pumice.export(model, calls[0], (*ROWS, None))
    program = pumice.lower(archive, "--target", target).program
    assert pumice("inspect", program, "--plan", "baseline").stdout.count(": bytes cell=") == 2
    for (rows, _), results in zip(calls, pumice.run(program, calls), strict=True):
        assert_matches(
            results["output_0"], (rows.long() @ model.matrix.long().T).float().numpy(), 0
        )
        assert_matches(results["output_1"], model(rows, image)[1].numpy(), 0)


def test_parameters_chosen_at_each_call_stay_on_the_gpu(pumice):
    def requantize(x):
        tensor = ops.choose_qparams.tensor(x, -128, 127, 1e-7, torch.int8)
        token = ops.choose_qparams_per_token_asymmetric(x, torch.int8)
        whole = ops.quantize_per_tensor.tensor(x, *tensor, *INT8)
        tokens = ops.quantize_per_token(x, *token, *INT8)
        return (
            ops.dequantize_per_tensor.tensor(whole, *tensor, *INT8),
            ops.dequantize_per_token(tokens, *token, *INT8, torch.float32),
        )

    pumice.check(requantize, rows(19), ROWS)


@pytest.mark.parametrize("mapping", ["ASYMMETRIC", "SYMMETRIC", "SYMMETRIC_NO_CLIPPING_ERR"])
def test_torchao_affine_operators(pumice, mapping):
    import torchao.quantization  # noqa: F401 (registers the operators)

    def requantize(x):
        block, affine = [2, 8], torch.ops.torchao
        parameters = affine.choose_qparams_affine(x, mapping, block, torch.int8, -8, 7)
        levels = affine.quantize_affine(x * 0.9, block, *parameters, torch.int8, -8, 7)
        return *parameters, levels, affine.dequantize_affine(levels, block, *parameters, torch.int8)

    pumice.check(requantize, [(randn(6, 24),)])


class TiedModel(nn.Module):
    """Its widths are not multiples of the group size."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(1500, 204)
        self.middle = nn.Sequential(nn.Linear(204, 300), nn.Tanh())
        self.transposed = nn.Parameter(randn(300, 204) / 17)
        self.head = nn.Linear(204, 1500, bias=False)
        self.head.weight = self.table.weight

    def forward(self, ids):
        return self.head(self.middle(self.table(ids)) @ self.transposed)


TOKENS = [(torch.arange(n) * 37,) for n in (5, 1, 33)]


@pytest.mark.parametrize(
    ("format", "bits", "least_cosine"), [("int8", 8.5, 0.9999), ("int4", 5.27, 0.985)]
)
def test_quantized_weights_stay_packed(pumice, form, format, bits, least_cosine):
    model = TiedModel().eval()
    archive = pumice.export(model, TOKENS[0], ROWS, form=form)
    lowered = pumice.lower(archive, "--quantize", format)
    pairs = zip(pumice.run(lowered.program, TOKENS), eager_results(model, TOKENS), strict=True)
    for actual, expected in pairs:
        assert least_cosine < cosine(actual["output_0"], expected["output_0"]) < 1 - 1e-6
    weights = sum(parameter.numel() for parameter in model.parameters())
    described = pumice("inspect", lowered.program).stdout
    assert int(re.search(r"weight buffers: 1, of (\d+)", described)[1]) < 1.1 * weights * bits / 8


def test_weights_on_the_grid_lose_nothing(pumice, storage):
    """Each group holds both ends of its range, or is constant."""
    levels = torch.randint(16, (37, 5, 16))
    levels[..., 3], levels[..., 6], levels[1] = 0, 15, 9
    layer = nn.Linear(77, 37)
    steps = 2.0 ** torch.randint(-30, 3, (37, 5, 1))
    layer.weight.data = ((levels - 5) * steps).flatten(1)[:, :77].contiguous()
    flags = ["--quantize", "int4", "--group-size", 16, "--storage", storage]
    pumice.check(layer, rows(77), ROWS, flags=flags)


@pytest.mark.parametrize("seed", [None, 1, 2, 3])
def test_a_row_times_levels_takes_each_scale_once(pumice, seed):
    levels = torch.randint(16, (37, 48, 32))
    levels[..., 3], levels[..., 6] = 0, 15
    layer = nn.Linear(1536, 37)
    layer.weight.data = ((levels - 5) * 2.0 ** torch.randint(-9, 3, (37, 48, 1))).flatten(1)
    flags = ["--quantize", "int4", "--target", "native"]
    flags += [] if seed is None else ["--schedule-seed", seed]
    calls = [(randn(count, 1536),) for count in (2, 1)]
    pumice.check(layer, calls, ({0: Dim("rows", min=1, max=2)},), flags=flags, tolerance=1e-5)


def test_a_module_can_have_8_bits_among_4(pumice):
    archive = pumice.export(nn.Sequential(nn.Linear(64, 64), nn.Linear(64, 64)), (randn(2, 64),))
    report = pumice.lower(archive, "--quantize", "int4", "--int8-module", "1").report
    assert {"0.weight.int4", "1.weight.int8"} <= {tensor["name"] for tensor in report["tensors"]}


def test_verify_reports_the_cost_and_modules_can_be_left_out(pumice):
    archive = pumice.export(TiedModel(), TOKENS[0])

    def cost(*flags):
        report = json.loads(
            pumice("verify", archive, "--json", "--quantize", "int4", *flags).stdout
        )
        return 1 - report["calls"][0]["quantization"][0]["cosine"]

    assert 0 < cost("--no-quantize-module", "head") < 0.75 * cost()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--group-size", 32], "without --quantize"),
        (["--quantize", "int8", "--int8-module", "0"], "without --quantize int4"),
        (["--quantize", "int4", "--group-size", 12], "multiple of 8"),
        (["--quantize", "int8", "--no-quantize-module", "1"], "no linear layer or embedding lies"),
        (["--quantize", "int8", "--no-quantize-module", "0"], "would have no effect"),
    ],
)
def test_flags_that_would_do_nothing_are_refused(pumice, flags, message):
    archive = pumice.export(nn.Sequential(nn.Linear(8, 3), nn.ReLU()), (randn(2, 8),))
    assert message in pumice("lower", archive, *flags, status=2).stderr


@pytest.mark.parametrize(
    ("table", "use"),
    [
        (torch.randn(64, 64), lambda rows: rows),
        (nn.Parameter(torch.randn(64, 64) + torch.full((64, 64), -torch.inf).triu(1)), torch.exp),
        (nn.Parameter(torch.randn(64, 64) + torch.full((64, 64), -1e9).triu(1)), torch.exp),
        (nn.Parameter(torch.randint(999, (64, 64)).float()), lambda rows: rows),
        (nn.Parameter(torch.rand(64, 64)), lambda rows: (rows * 1000).long()),
    ],
    ids=["buffer", "infinite mask", "finite mask", "ids", "used as integers"],
)
def test_only_learned_weights_are_quantized(pumice, table, use):
    def function(m, ids, x):
        return use(nn.functional.embedding(ids, m.table)), m.layer(x)

    model, call = (
        Holder(function, table=table, layer=nn.Linear(64, 64)),
        (torch.arange(64), torch.randn(2, 64)),
    )
    lowered = pumice.lower(pumice.export(model, call), "--quantize", "int4")
    [actual], [expected] = pumice.run(lowered.program, [call]), eager_results(model, [call])
    assert_matches(actual["output_0"], expected["output_0"], tolerance=1e-6)
    assert 1e-3 < abs(actual["output_1"] - expected["output_1"]).max() < 0.5
