"""Operators' behaviour that the sweep's small random samples do not reach."""

import pytest
import torch
import torch.nn.functional as F
from harness import Holder
from torch import nn, randn
from torch.export import Dim

from pumice import load


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.mix, self.out = nn.RMSNorm(16), nn.Linear(16, 48), nn.Linear(16, 5)

    def forward(self, x):
        heads = self.mix(self.norm(x)).unflatten(-1, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(*heads.unbind(), is_causal=True)
        return self.out(F.gelu(F.layer_norm(x + attended.transpose(1, 2).flatten(2), (16,))))


def test_a_bfloat16_transformer_block(pumice, form, storage):
    calls = [(randn(2, n, 16).bfloat16(),) for n in (5, 1, 19)]
    shapes = ({1: Dim("n", min=1, max=19)},)
    pumice.check(
        Block().bfloat16(), calls, shapes, flags=["--storage", storage], form=form, tolerance=3e-2
    )


def test_bfloat16_rounds_to_even_and_keeps_its_range(pumice):
    def rounded(x, y):
        return x.bfloat16(), (x.bfloat16() + y) - y, y * 2.0**100 * 2.0**-100, y.view(torch.int16)

    ties = 1 + torch.arange(8) * 2.0**-8
    pumice.check(rounded, [(ties, torch.full((8,), 3.0).bfloat16())], tolerance=0)


def test_halves_accumulate_in_single_precision(pumice):
    def totals(x):
        return x.sum(), x.mean(), x @ x, x.half().sum(), x.softmax(0)

    pumice.check(totals, [(torch.ones(4096).bfloat16(),)], tolerance=0)


def test_type_promotion(pumice):
    dtypes = [
        torch.bool,
        torch.uint8,
        torch.int8,
        torch.int64,
        torch.half,
        torch.bfloat16,
        torch.float,
    ]

    def sums(*vectors):
        others = [*vectors, *(vector[0] for vector in vectors), True, 3, 0.5]
        return [vector * other for vector in vectors for other in others]

    call = tuple(torch.tensor([100, 0, 3]).to(dtype) for dtype in dtypes)
    pumice.check(sums, [call], flags=["--cpu-only"], tolerance=0, all_on_gpu=False)


def test_the_cpu_does_not_hold_all_the_scores_of_long_attention(pumice):
    model = Holder(lambda m, q, k: F.scaled_dot_product_attention(q, k, k, is_causal=True))
    calls = [(randn(1, 8, n, 4), randn(1, 8, n, 4)) for n in (4099, 3)]
    sizes = ({2: Dim("n", max=9000)},) * 2
    path = pumice.lower(pumice.export(model, calls[0], (sizes,)), "--cpu-only").program
    pumice.compare(path, model, calls)

    program = load(path)
    program(*calls[0])
    assert 0 < program.memory().host_bytes < 8 * 4099**2 * 4


def test_a_fully_masked_query_attends_to_nothing(pumice, form):
    mask = torch.tensor([[True, False, True], [False, False, False]])
    call = (randn(1, 2, 2, 4), randn(1, 2, 3, 4), randn(1, 2, 3, 4), mask)
    pumice.check(F.scaled_dot_product_attention, [call], form=form)


def test_an_extreme_is_the_first_nan_or_else_the_first_of_its_value(pumice):
    x = torch.tensor([[1, 5, 5, 1], [2, torch.nan, 9, torch.nan], [-torch.inf] * 4])
    pumice.check(lambda x: (*x.max(1), x.argmin(1), x.argmax()), [(x,)])


def test_logarithms_of_whole_powers_are_whole(pumice):
    call = (2.0 ** torch.arange(-40, 40), 10.0 ** torch.arange(11))
    pumice.check(lambda x, y: (x.log2(), y.log10()), [call], tolerance=0)


def test_corners_of_pytorchs_definitions(pumice):
    def corners(words, x, halves):
        return (
            words.view(torch.bool).int(),
            torch.trapezoid(x[0], x),
            torch.unique_consecutive(words, dim=0),
            halves.logit(1e-5),
            halves.histc(),
        )

    call = (torch.tensor([256, 256, 1]), randn(2, 2), randn(80).bfloat16())
    pumice.check(corners, [call], tolerance=1e-2)


def test_special_functions_over_their_domains(pumice):
    def specials(x, p):
        special = torch.special
        wide = [
            x.lgamma(),
            x.digamma(),
            special.i0e(x),
            special.i1e(x),
            x.asinh(),
            x.sinh() / x.cosh(),
        ]
        return *wide, (2 * p - 1).erfinv(), special.ndtri(p)

    x = torch.linspace(-30, 30, 97) + 0.2
    pumice.check(specials, [(x, torch.logspace(-6, 0, 50))])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.squeeze() * 2, "squeezing it would change the rank"),
        (lambda x: 12 // (x[:, 0] * 0).int(), "division by zero"),
    ],
)
def test_a_call_with_no_right_answer_is_refused(pumice, function, message):
    lowered = pumice.lower(pumice.export(function, (randn(4, 3),), ({0: Dim.AUTO},)))
    assert message in pumice.refusal(lowered.program, (randn(1, 3),))


@pytest.mark.parametrize("mode", ["sum", "max"])
def test_results_that_only_training_needs_do_not_stop_a_model(pumice, form, mode):
    model = nn.EmbeddingBag(9, 4, mode=mode, include_last_offset=True)
    pumice.check(model, [(torch.tensor([1, 8, 3, 3]), torch.tensor([0, 1, 4]))], form=form)


def test_integer_ranges_are_truncated_from_doubles(pumice):
    def ranges(x):
        frames = [torch.linspace(0, last, 50, dtype=torch.int64) for last in range(90, 200, 8)]
        powers = [torch.logspace(0.9, 2.9, steps, dtype=torch.int32) for steps in (1, 3, 7)]
        return [
            x + values for values in (*frames, *powers, torch.logspace(0, 18, 19, dtype=x.dtype))
        ]

    pumice.check(ranges, [(torch.tensor(0),)])


def test_a_bilinear_layer_and_fake_quantization(pumice, form):
    class Scorer(nn.Module):
        def __init__(self):
            super().__init__()
            self.score = nn.Bilinear(5, 6, 3)

        def forward(self, x, y):
            x = torch.fake_quantize_per_tensor_affine(
                x, torch.tensor(0.25), torch.tensor(1).int(), -4, 3
            )
            return self.score(x, y)

    pumice.check(Scorer(), [(randn(2, 4, 5), randn(2, 4, 6))], form=form)


def test_empty_tensors_keep_pytorchs_shapes_and_dtypes(pumice):
    def results(x):
        return x.diff(2, dim=0), x.diff(), torch.trapezoid(x, x)

    pumice.check(results, [(torch.zeros(5, 0, dtype=torch.int64),)])


def test_operators_over_no_elements(pumice):
    def results(x, labels):
        return (
            torch.native_layer_norm(x, [0], None, None, 1e-5)[1],
            x @ x.T,
            F.adaptive_avg_pool1d(x, 1),
            labels.bincount(minlength=3),
            labels.byte().bincount(),
        )

    pumice.check(results, [(randn(5, 0), torch.zeros(0, dtype=torch.int64))], all_on_gpu=False)


def test_counts_of_runs_are_empty_unless_asked_for(pumice):
    def counts(x):
        return [torch.ops.aten.unique_consecutive(x, False, asked, 0)[2] for asked in (False, True)]

    pumice.check(counts, [(torch.tensor([2, 2, 5, 2]),)], all_on_gpu=False)
