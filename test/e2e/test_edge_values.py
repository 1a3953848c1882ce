"""NaNs, infinities, wrapping integers and mixed dtypes in operators that take several steps."""

import pytest
import torch
import torch.nn.functional as F
from torch import inf, nan, randn, tensor
from torch.export import Dim

aten = torch.ops.aten


def test_a_central_difference_does_not_read_its_centre(pumice):
    pumice.check(torch.gradient, [(tensor([1, 2, nan, 7, 3, inf, 5]),)])


def test_an_axis_that_is_not_resized_does_not_spread_a_nan(pumice):
    def resized(x):
        return F.interpolate(x, size=(4, 6), mode="bilinear")

    calls = [(randn(1, 2, rows, 3).index_fill(2, tensor(2), nan),) for rows in (5, 4)]
    pumice.check(resized, calls, [{2: Dim("rows", min=3, max=8)}])


def test_a_volume_is_zero_at_coordinates_that_are_not_finite(pumice):
    grid = tensor([[inf, 0, 0], [0, -inf, 0], [0, 0, nan], [0.2, 0.1, -0.4]]).view(1, 1, 1, 4, 3)
    pumice.check(
        lambda x, at: F.grid_sample(x, at, align_corners=False), [(randn(1, 2, 3, 3, 3), grid)]
    )


def test_terms_that_do_not_count_may_be_nan(pumice):
    def results(x, labels):
        return (
            torch.addmm(x[0], x, x, alpha=0),
            torch.linspace(x[0, 0], x[1, 1], 1),
            F.multi_margin_loss(x, labels[:, 0], reduction="none"),
            F.multilabel_margin_loss(x, labels, reduction="none"),
        )

    pumice.check(results, [(tensor([[1, 0.5], [2, nan]]), tensor([[0, -1], [0, -1]]))])


def test_a_zero_that_is_computed_from_constants_does_not_cancel_a_nan(pumice):
    def results(x):
        zero = torch.full_like(x, 0.25).floor()
        return torch.special.xlog1py(x, 0), torch.xlogy(x, 1), x * zero, zero / x, x / zero

    call = (tensor([inf, -inf, nan, 0, 2]),)
    pumice.check(results, [call], [{0: Dim("length", max=8)}])


@pytest.mark.parametrize("target", ["generic", "native"])
def test_a_zero_from_a_mask_or_an_integer_does_not_cancel_a_nan(pumice, target):
    def results(x, y, mask):
        chosen = [mask, mask.long(), 1 - mask.float(), y > 0, torch.where(mask, 1.0, 0.0)]
        placed = [torch.eye(8), y.tril(), F.pad(y[:, :5], (1, 2))]
        cancelled = [y.int() * 0, y.int() - y.int(), mask ^ mask, torch.zeros_like(y).exp() - 1]
        factors = chosen + placed + cancelled
        product = torch.stack([x, mask.float()]).prod(0)
        return product, [(x * z, x / z, z / x, z / z, (x * z).sum(0)) for z in factors]

    x = tensor([inf, -inf, nan, 0, 2, -3, 1, 5]).repeat(8, 1)
    y, mask = torch.randint(-2, 3, (8, 8)).float(), randn(8, 8) > 0
    calls = [(x, y, mask), (x.t().contiguous(), y, ~mask)]
    pumice.check(results, calls, flags=("--target", target))


def test_integers_wrap_inside_an_operator_that_gives_floats(pumice):
    def results(narrow, x, y):
        return (
            *torch.gradient(narrow),
            F.cosine_embedding_loss(narrow, narrow.flip(0), tensor(1)),
            F.pairwise_distance(x, y),
            F.margin_ranking_loss(x, y, torch.ones_like(x), reduction="none"),
        )

    x = tensor([2**31 - 9, 5, -(2**31)], dtype=torch.int32)
    pumice.check(results, [(tensor([-100, 100, 90, -70], dtype=torch.int8), x, x.flip(0))])


def test_a_negative_bound_wraps_for_bytes(pumice):
    def results(x, bound):
        return F.threshold(x, -2, 9), x.clamp(min=-56), x.clamp(max=bound)

    pumice.check(results, [(tensor([1, 254, 255], dtype=torch.uint8), tensor(300))])


def test_a_bound_that_the_dtype_cannot_hold_is_refused(pumice):
    archive = pumice.export(lambda x: x.clamp(max=200), (tensor([1], dtype=torch.int8),))
    assert "the bound 200 must fit in i8" in pumice("lower", archive, status=1).stderr


@pytest.mark.parametrize(
    "function",
    [
        F.binary_cross_entropy_with_logits,
        lambda x, y: F.cosine_similarity(x[0], y, dim=0),
        lambda x, y: F.poisson_nll_loss(x.int(), y),
        lambda x, y: torch.stft(y, 4, window=x[:4], center=False, return_complex=False),
    ],
)
@pytest.mark.filterwarnings("ignore:stft with return_complex")
def test_mixed_dtypes_give_pytorchs_dtype(pumice, function):
    pumice.check(function, [(randn(8), torch.rand(8).half())], tolerance=1e-2)


def test_a_mask_broadcasts_over_what_it_indexes(pumice):
    call = (randn(4), tensor([True, False, True]), tensor([2]))
    pumice.check(lambda x, mask, at: aten._unsafe_masked_index(x, mask, [at], 3), [call])


def test_a_spectrum_past_the_range_of_a_half_is_scaled_back_under_fp16(pumice):
    def signals(x):
        return torch.fft.irfftn(x, norm="ortho"), torch.fft.fftn(x, norm="forward").abs()

    calls = [(torch.rand(rows, 16, 16) * 500,) for rows in (4, 9)]
    pumice.check(signals, calls, [{0: Dim("rows", min=2, max=9)}], flags=["--precision", "fp16"])


@pytest.mark.parametrize("p", [0, 1, inf])
def test_distances_between_rows_pass_on_a_nan_where_pytorchs_do(pumice, p):
    rows = tensor([[0, 0, 0], [nan, 1, 5], [1, 5, nan], [nan, nan, nan], [inf, 0, 0], [2, 0, 1]])
    pumice.check(lambda x: (torch.cdist(x, x, p), F.pdist(x, p)), [(rows,)])


def test_the_maximum_of_a_bag_is_nan_only_if_its_first_row_is(pumice):
    def results(table, indices, offsets):
        bags, _, _, rows = torch.embedding_bag(table, indices, offsets, False, 2)
        return bags, rows, F.embedding_bag(indices, table, offsets, mode="max", padding_idx=1)

    table = tensor([[nan, 3], [1, nan], [2, -inf]])
    call = (table, tensor([0, 1, 2, 1, 0, 2, 2, 1, 0, 2, 1]), tensor([0, 3, 6, 6, 9]))
    pumice.check(results, [call])


@pytest.mark.parametrize("border", ["border", "reflection"])
def test_a_coordinate_that_is_not_finite_goes_to_pytorchs_border(pumice, border):
    def results(x, at):
        return [
            F.grid_sample(image, grid, mode, border, align_corners)
            for image, grid in [(x, at), (x[:, :, 0], at[:, 0, ..., :2])]
            for mode in ("bilinear", "nearest")
            for align_corners in (False, True)
        ]

    grid = tensor([[nan, 0, 0], [0, inf, 0], [-inf, 0, nan], [0.2, 0.1, -0.4]]).view(1, 1, 1, 4, 3)
    pumice.check(results, [(randn(1, 2, 3, 3, 3), grid)])


def test_a_symbolic_exponent_of_a_half_is_a_square_root(pumice):
    def results(x):
        return x ** (2 / x.shape[0]), x ** (-2 / x.shape[0])

    calls = [(tensor([-inf, -0.0, 4, -1, inf])[:length],) for length in (5, 4)]
    pumice.check(results, calls, [{0: Dim("length", min=3, max=8)}])


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int32, torch.int64, torch.float32])
def test_the_median_of_nothing_is_a_nan_in_its_dtype(pumice, dtype):
    pumice.check(lambda x: (x.median(), x.nanmedian()), [(torch.zeros(0, dtype=dtype),)])


def test_a_mean_into_halves_takes_terms_past_their_range(pumice):
    pumice.check(lambda x: x.mean(dtype=torch.half), [(tensor([9e4, -8e4, 6.0, 2.0]),)])


def test_the_product_in_a_poisson_loss_of_bytes_wraps(pumice):
    call = (tensor([2, 3, 5], dtype=torch.uint8), tensor([200, 7, 90], dtype=torch.uint8))
    pumice.check(lambda x, y: F.poisson_nll_loss(x, y, reduction="none"), [call])


def test_grouped_queries_may_have_no_heads(pumice):
    def attend(query, shared):
        return F.scaled_dot_product_attention(query, shared, shared, enable_gqa=True)

    model = pumice.folder / "model.model"
    model.write_text("""traced model {
      symbol n in [0, inf]
      input %q: f32[2*n, 3, 4] as inputs_0
      input %k: f32[n, 5, 4] as inputs_1
      %y: f32[2*n, 3, 4] = aten.scaled_dot_product_attention.default(
        query=%q, key=%k, value=%k, enable_gqa=true)
      output %y
    }""")
    calls = [(randn(2 * n, 3, 4), randn(n, 5, 4)) for n in (3, 0)]
    pumice.compare(pumice.lower(model).program, attend, calls)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_long_scattered_sums_of_halves_round_as_pytorchs_do(pumice, dtype):
    def add_up(ones, index):
        ones = ones.to(dtype)
        totals, column = ones[:2], ones[:, 0]
        return [
            totals.scatter_add(0, index[:, None].expand(-1, 3), ones).float(),
            totals.scatter_reduce(0, index[:, None], ones, "mean").float(),
            totals.index_add(0, index, ones).float(),
            column[:2].scatter_add(0, index, column).float(),
        ]

    pumice.check(add_up, [(torch.ones(4095, 3), torch.zeros(4095, dtype=torch.int64))])


def test_closeness_of_halves_rounds_each_step(pumice):
    call = (tensor([-0.004, 0.004, -0.5]), tensor([2.0, 2, 2]))
    pumice.check(lambda x, y: torch.isclose(x.bfloat16(), y.bfloat16(), rtol=1), [call])


def test_a_dynamic_length_of_minus_one_is_the_signals_own(pumice):
    model = pumice.folder / "model.model"
    model.write_text("""traced model {
      symbol k in [-8, 8]
      symbol u data in [0, inf]
      input %x: f32[6] as inputs_0
      input %k: int(k)
      %y: f32[u] = aten.fft_hfftn.default(self=%x, s=[int(k)], dim=[0])
      output %y
    }""")
    calls = [(randn(6), k) for k in (4, -1)]
    pumice.compare(pumice.lower(model).program, lambda x, k: torch.fft.hfftn(x, [k], [0]), calls)


def test_a_dynamic_zero_gives_what_a_static_one_does(pumice):
    def function(x, real, k):
        power = torch.complex(real, real) ** k
        return torch.cdist(x, x, inf), x.median(), power.real, power.imag

    model = pumice.folder / "model.model"
    model.write_text("""traced model {
      symbol n in [0, inf]
      symbol k in [0, 8]
      input %x: f32[3, n] as inputs_0
      input %z: f32[2] as inputs_1
      input %k: int(k)
      %far: f32[3, 3] = aten.cdist.default(x1=%x, x2=%x, p=inf)
      %middle: f32[] = aten.median.default(self=%x)
      %re: f32[2], %im: f32[2] = complex.pow.Tensor_Scalar(self=[%z, %z], exponent=int(k))
      output %far
      output %middle
      output %re
      output %im
    }""")
    calls = [(randn(3, n), tensor([0, 1.5]), n) for n in (3, 0)]
    pumice.compare(pumice.lower(model).program, function, calls)


def test_an_empty_result_needs_no_arguments_that_fit(pumice):
    def run(x, chances):
        return torch.ops.aten.bernoulli.Tensor(x, chances), chances + 1

    pumice.check(run, [(torch.zeros(2, 0), torch.rand(3))])


def test_fake_quantization_gives_a_nan_the_lowest_level(pumice):
    def run(x, scales, zeros):
        by_channel = torch.fake_quantize_per_channel_affine(x, scales, zeros, 0, -8, 7)
        return by_channel, torch.fake_quantize_per_tensor_affine(x, 0.5, 1, -8, 7)

    x, scales = tensor([nan, 0.0, 1.2, -inf]), tensor([0.5, 0.0, 0.5, 0.5])
    pumice.check(run, [(x, scales, torch.ones(4, dtype=torch.int32))])


def test_empty_rows_whose_shape_depends_on_data_are_not_stacked(pumice):
    (pumice.folder / "model.model").write_text("""traced model {
      symbol n in [1, inf]
      symbol u data in [0, inf]
      input %x: f32[n] as inputs_0
      %y: i64[n, u, 0] = higher_order.map_impl(block(%row: f32[]) {
        %found: i64[u, 0] = aten.argwhere.default(self=%row)
        yield [%found] }, [%x], [])
      output %y
    }""")
    assert "row's data" in pumice("lower", "model.model", "-o", "model.pumice", status=3).stderr
