"""Operators that index, order and count, and sizes that depend on the data."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn, randint, randn
from torch.export import Dim

ROWS = {0: Dim("rows", min=2, max=300)}


def test_advanced_indexing(pumice, form):
    def index(x, i, j):
        written = x.clone()
        written[:, j] = x[:, :1] * 2
        return x[i], x[i, :, j], x[:, j, j], written, x.index_put((i, j), x[0, 0], accumulate=True)

    calls = [(randn(n, 4, 5), randint(-n, n, (3, 1)), torch.tensor([3, -4])) for n in (6, 2, 41)]
    pumice.check(index, calls, (ROWS, None, None), form=form)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_scatters_with_repeated_positions(pumice, dtype):
    def scatter(x, index, source):
        return [
            x.scatter_reduce(0, index, source, reduce, include_self=include_self)
            for reduce in ("sum", "prod", "mean", "amax", "amin")
            for include_self in (True, False)
        ] + [x.index_add(0, index[:, 0], source, alpha=2), x.index_fill(0, index[:, 0], 7)]

    x, source = (randn(7, 3) * 3).to(dtype), (randn(9, 3) * 3).to(dtype)
    pumice.check(scatter, [(x, randint(5, (9, 3)), source)])


def test_many_positions_fill_few_slices(pumice):
    def fill(x, index):
        return x.index_fill(-2, index, torch.nan)

    calls = [(randn(2, 9, 3), randint(-3, 2, (count,))) for count in (5, 0, 4000)]
    archive = pumice.export(fill, calls[0], (None, {0: Dim("count", max=4000)}))
    program = pumice.lower(archive, "--require-gpu").program
    pumice.compare(program, fill, calls)
    assert "index" in pumice.refusal(program, (calls[0][0], torch.tensor([1, 9])))


def test_positions_with_no_bound_fill_each_slice_once(pumice):
    def fill(x, index):
        return x.index_fill(0, index, -1.25)

    x, index = randn(3, 10**6), randint(2, (10**6,))
    archive = pumice.export(fill, (x, index[:5].clone()), (None, {0: Dim("count")}))
    program = pumice.lower(archive).program
    pumice.compare(program, lambda x, index: fill(x, index.unique()), [(x, index)])


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: F.embedding(i, x),
        lambda x, i: x[i],
        lambda x, i: x[:1].index_select(0, i - i[0]),
        lambda x, i: x.index_copy(0, i, x[:2]),
        lambda x, i: F.one_hot(i, 5),
    ],
    ids=["embedding", "index", "axis_of_one", "index_copy", "one_hot"],
)
def test_a_bad_index_fails_the_call(pumice, function):
    x = randn(5, 3)
    program = pumice.lower(pumice.export(function, (x, torch.tensor([1, 1])))).program
    for bad in (5, -6, 1 << 32):
        message = pumice.refusal(program, (x, torch.tensor([0, bad])))
        assert "out of range" in message and "aten." in message


def test_sizes_that_depend_on_the_data(pumice, form):
    def select(x):
        kept = x[x[:, 0] > 0]
        return kept.sum(0), kept * 2, (x > 1).nonzero(), x.masked_select(x < 0).cumsum(0)

    calls = [(randn(9, 3),), (randn(300, 3),), (-torch.rand(4, 3),), (torch.rand(2, 3) + 1,)]
    pumice.check(select, calls, (ROWS,), form=form)


def test_a_size_that_is_zero_or_one(pumice):
    def select(x):
        kept = x[x[:, 0] > 0]
        return kept, (kept + 1).sum(0), kept.T @ kept.exp()

    pumice.check(select, [(torch.ones(1, 3),), (-torch.ones(1, 3),)])


def test_runs_and_counts(pumice):
    def count(x, repeats):
        return (
            x.repeat_interleave(repeats, 0),
            repeats.unique(return_inverse=True, return_counts=True),
            torch.unique_consecutive(repeats),
            repeats.bincount(minlength=2),
        )

    calls = [(randn(n, 2), randint(4, (n,))) for n in (7, 2, 70)]
    pumice.check(count, calls, (ROWS, ROWS))


def test_assignment_under_a_mask_needs_no_read_by_the_host(pumice):
    def assign(x, row):
        x = x.clone()
        x[x[:, 0] > 0] = row
        return x

    report = pumice.check(assign, [(randn(9, 3), randn(3))])
    assert report["dispatches"] <= 2


def test_masked_scatter_refuses_a_short_source(pumice):
    def spread(x, source):
        return x.masked_scatter(x > 0, source)

    call = (torch.tensor([1.0, -1, 2, -2]), randn(3))
    program = pumice.lower(pumice.export(spread, call)).program
    pumice.compare(program, spread, [call])
    assert "more elements than source" in pumice.refusal(program, (torch.ones(4), randn(3)))


@pytest.mark.parametrize("right", [False, True])
def test_a_search_places_ties_and_nans_as_pytorch_does(pumice, right):
    boundaries = torch.tensor([-torch.inf, -1, 0, 0, 2, torch.inf])
    values = torch.cat([boundaries, torch.tensor([torch.nan, -0.0, 1, 7])])
    pumice.check(lambda x, y: torch.searchsorted(x, y, right=right), [(boundaries, values)])


def test_ordering(pumice):
    def order(x):
        column = x[:, 0].sort().values
        return (
            *x.round().sort(dim=0, descending=True, stable=True),
            x.topk(x.shape[0] // 2, 0).values,
            x.median(0).values,
            x.nanmedian(0).values,
            x.round()[:, 0].mode().values,
            x.nanquantile(0.3, 0),
            *x.cummax(0),
            (x * 90).logcumsumexp(0),
            torch.searchsorted(column, x[:, 2].contiguous()),
        )

    calls = [(randn(n, 3),) for n in (8, 5, 257)]
    calls[1][0][2, 1] = float("nan")
    pumice.check(order, calls, ({0: Dim.DYNAMIC(min=4, max=300)},))


def test_passes_for_an_unbounded_axis_stay_within_32_bits(pumice):
    calls = [(randn(5, n, 8),) for n in (7, 1, 65)]
    pumice.check(lambda x: x.logcumsumexp(1), calls, ({1: Dim.AUTO},))


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_embedding_bags(pumice, mode):
    """The second bag is empty."""
    call = (randint(9, (11,)), torch.tensor([0, 4, 4, 7]))
    pumice.check(nn.EmbeddingBag(9, 5, mode=mode, padding_idx=2), [call])


def test_an_empty_index_may_be_larger_than_its_operand(pumice):
    def function(x, index):
        return x.gather(1, index), x.scatter(1, index, x)

    calls = [(randn(5, 4), randint(4, shape)) for shape in ((3, 2), (9, 0), (0, 7))]
    model = pumice.folder / "model.model"
    model.write_text("""traced model {
      symbol n in [0, inf]
      symbol m in [0, inf]
      input %x: f32[5, 4] as inputs_0
      input %index: i64[n, m] as inputs_1
      %picked: f32[n, m] = aten.gather.default(self=%x, dim=1, index=%index)
      %put: f32[5, 4] = aten.scatter.src(self=%x, dim=1, index=%index, src=%x)
      output %picked
      output %put
    }""")
    program = pumice.lower(model).program
    pumice.compare(program, function, calls)
    assert "no larger than" in pumice.refusal(program, (randn(5, 4), randint(4, (9, 1))))


def test_a_loss_of_listed_classes_takes_time_only_for_those(pumice):
    def call(classes, listed):
        target = torch.stack([torch.randperm(classes) for _ in range(2)])
        target[0, listed:] = target[1, listed // 2 :] = -1
        return randn(2, classes), target

    calls = [call(300, 300), call(7, 0), call(400_000, 3)]
    pumice.check(F.multilabel_margin_loss, calls, ({1: Dim.DYNAMIC}, {1: Dim.DYNAMIC}))
