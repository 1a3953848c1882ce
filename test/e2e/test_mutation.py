"""In-place operators, writes through views, state and mutated inputs."""

import copy
import json
import subprocess

import pytest
import torch
from harness import assert_matches, to_array
from torch import nn
from torch.export import Dim

ROWS = {0: Dim("rows", min=3, max=9)}


def rows_of(*sizes):
    return [(torch.randn(size, 6),) for size in sizes]


def through_invertible_views(x):
    y = x.clone()
    earlier = y.t()[1:]
    y[1:, ::2] += 1
    y.t()[2].mul_(3)
    y.view(-1, 2, 3).permute(2, 0, 1)[0].neg_()
    y.unsqueeze(0).squeeze(0)[0] = 4.0
    y.split([1, 5], dim=1)[1].relu_()
    y.unbind(1)[3].sub_(y[:, 0])
    y[:2, :2].diagonal().zero_()
    return y, earlier


def through_other_views(x):
    y = x.clone()
    y.narrow(1, 1, 3).add_(2)
    y.movedim(0, 1)[1].fill_(-1)
    y.expand(3, -1, -1)[1, :, 4].mul_(2)
    y.tensor_split([2, 3], dim=1)[2].neg_()
    return y


def views_or_copies(x):
    y = x.clone()
    y.reshape(-1).add_(1)
    y.t().reshape(-1).add_(10)
    y.t().contiguous().add_(100)
    y.to(torch.float32).mul_(2)
    y.to(torch.float16).mul_(5)
    y.conj_physical().add_(7)
    nn.functional.dropout(y, training=False).sub_(3)
    nn.functional.dropout(y, 0.0, training=True).mul_(3)
    y[0, 0].sum_to_size(()).add_(50)
    torch.ops.aten.data(y).add_(0.5)
    torch.cartesian_prod(y[1]).neg_()
    torch.einsum("ij->ji", y)[2].add_(20)
    torch.einsum("ii", y[:2, :2]).add_(30)
    torch.einsum("...j->...", y).add_(40)
    return y


def in_place_spellings(x):
    half = x.half()
    half += x * 1e-3
    mask = x > 0
    mask &= x < 1
    y = x.abs().pow_(2).clamp_(max=2).masked_fill_(mask, 9).t_()
    out = torch.empty_like(x)
    torch.add(x, 1, out=out)
    return half.float(), mask, y, out


@pytest.mark.parametrize(
    "function", [through_invertible_views, through_other_views, views_or_copies, in_place_spellings]
)
def test_writes_reach_what_they_reach_in_pytorch(pumice, function):
    pumice.check(function, rows_of(4, 9, 3), (ROWS,), tolerance=1e-3)


def test_the_pieces_of_a_split_are_taken_again_together(pumice):
    def function(x):
        pieces = x.clone().split(1)
        pieces[3].neg_()
        return pieces

    pumice.check(function, rows_of(9))
    imported = subprocess.check_output(["pumice-opt", pumice.folder / "model.pt2"], text=True)
    assert imported.count("= aten.split") == 3


def copies_that_are_views_at_size_1(x):
    y = x * 2
    dense, flat, merged = y.mT.contiguous(), y.permute(2, 1, 0).ravel(), y[..., ::2].mT.flatten(1)
    y[0].add_(1)
    seen = dense + 0
    dense.narrow(1, 1, 2).mul_(3)
    flat.sub_(5)
    merged[0].fill_(7)
    return y, seen, dense, flat, merged


def writes_to_a_copy_of_its_input(x):
    return x.transpose(0, 1).reshape(-1, 4).relu_() + 1, x + 1


def writes_to_a_complex_copy(x):
    z = torch.complex(x, x + 1)
    z.transpose(0, 1).contiguous().mul_(2j)
    return z.real + 0


@pytest.mark.parametrize(
    "function",
    [copies_that_are_views_at_size_1, writes_to_a_copy_of_its_input, writes_to_a_complex_copy],
)
def test_a_copy_is_a_view_at_the_sizes_where_it_is_in_pytorch(pumice, function):
    calls = [(torch.randn(*sizes, 4),) for sizes in ((5, 3), (1, 3), (2, 1), (1, 1))]
    pumice.check(function, calls, [{0: Dim.AUTO, 1: Dim.AUTO}])


def test_a_prefix_that_could_reach_the_full_width_is_still_copied(pumice):
    def function(x):
        whole = x.new_ones(5, 9)
        return whole[:, : x.shape[0]].contiguous().add_(1), whole

    pumice.check(function, rows_of(3, 1, 8), [{0: Dim.AUTO(max=9)}])


@pytest.mark.parametrize(
    "views",
    [
        lambda x, y: torch.meshgrid(x[0, 0], y[:, 0], indexing="ij"),
        lambda x, y: torch.broadcast_tensors(x[0], y),
        torch.atleast_3d,
    ],
    ids=["meshgrid", "broadcast_tensors", "atleast_3d"],
)
def test_a_write_to_one_of_a_list_of_views_reaches_its_own_operand(pumice, views):
    def function(x):
        first, second = x.clone(), x + 1
        other, written = views(first, second)
        written.neg_()
        return first, second, other * written

    pumice.check(function, rows_of(4, 9), (ROWS,))


def test_only_a_fill_may_write_to_overlapping_windows(pumice):
    def writing(step, write):
        def function(x):
            y = x.clone()
            write(y.unfold(1, 3, step))
            return y

        return function

    pumice.check(writing(2, torch.Tensor.zero_), rows_of(4, 9), (ROWS,))
    pumice.check(writing(3, torch.Tensor.neg_), rows_of(4, 9), (ROWS,))
    archive = pumice.export(writing(2, torch.Tensor.neg_), rows_of(4)[0], (ROWS,))
    assert "share memory" in pumice("lower", archive, status=3).stderr


@pytest.mark.parametrize(
    "scatter",
    [
        lambda view: torch.ops.aten.copy(view, -view.flip(1)),
        lambda view: view.slice_scatter(-view[:, :1], 1, 0, 1),
        lambda view: view.select_scatter(-view[:, 0], 1, 0),
        lambda view: view.diagonal_scatter(-view[:, 0, 2:], 2, 1, 2),
    ],
    ids=["copy", "slice", "select", "diagonal"],
)
def test_a_scatter_keeps_the_overlap_of_windows_but_not_of_an_expansion(pumice, scatter):
    def harmless(x):
        windows = x.unfold(1, 3, 2)
        return scatter(windows.clone()), scatter(x[:, None, :3].expand(-1, 3, -1))

    pumice.check(harmless, rows_of(4, 9), (ROWS,))
    archive = pumice.export(lambda x: scatter(x.unfold(1, 3, 2)), rows_of(4)[0], (ROWS,))
    assert "share memory" in pumice("lower", archive, status=3).stderr


def writing_to_a_clone(*writes):
    def function(x):
        results = [x.clone() for _ in writes]
        for write, y in zip(writes, results, strict=True):
            write(y)
        return tuple(results)

    return function


def test_a_write_may_not_overtake_its_operand(pumice):
    order = torch.tensor([[2, 0, 1]])
    writes = [
        lambda y: y[:, 1:].add_(y[:, :-1]),
        lambda y: y[1:, :3].copy_(y[:-1, :3]),
        lambda y: y.sub_(y[:, :1]),
        lambda y: y[:, ::2].mul_(y[:, :3]),
        lambda y: y[:, 1:4].scatter_(1, order, y[:, 1:4]),
        lambda y: y[:, :3].index_copy_(1, order[0], y[:, 2:5]),
    ]
    archive = pumice.export(writing_to_a_clone(*writes), rows_of(4)[0], (ROWS,))
    nodes = json.loads(pumice("explain", archive, "--format=json").stdout)["nodes"]
    assert sum("clone that operand" in (node["reason"] or "") for node in nodes) == len(writes)


def test_a_write_may_read_its_own_storage_ahead_of_it_or_apart_from_it(pumice):
    order = torch.tensor([[2, 0, 1]])
    function = writing_to_a_clone(
        lambda y: y[:, 1:].mul_(y[:, 1:]),
        lambda y: y[:, :-1].copy_(y[:, 1:]),
        lambda y: y.div_(y[:, -1:]),
        lambda y: y[:, 1::2].add_(y[:, ::2]),
        lambda y: y[:, 3:].sub_(y[:, :3]),
        lambda y: y[-1].add_(y[0]),
        lambda y: y[:, 1:].add_(y[:, :-1].clone()),
        lambda y: y[:, 3:].scatter_(1, order, y[:, :3]),
        lambda y: y.masked_fill_(y > 0, y[0, 0]),
    )
    pumice.check(function, rows_of(4, 9), (ROWS,))


def test_as_strided_addresses_the_traced_storage(pumice):
    def function(x):
        y = (x.t() + 1)[1:]
        y.as_strided((2, 2), (1, 7)).add_(5)
        return y, x[1].as_strided((3,), (2,), 1)

    pumice.check(function, rows_of(4))


class Accumulator(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("history", torch.zeros(3, 6))
        self.register_buffer("steps", torch.zeros((), dtype=torch.int64), persistent=False)

    def forward(self, x):
        before = self.history.sum(0)
        with torch.no_grad():
            self.history[1:] = self.history[:-1].clone()
            self.history[0] = x.mean(0)
        self.steps += 1
        return before, self.history * self.steps


def test_buffers_carry_over_between_calls(pumice, form):
    pumice.check(Accumulator(), rows_of(4, 9, 3, 3), (ROWS,), form=form)


class Overwriter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("latest", torch.zeros(2, 6))
        self.register_buffer("counts", torch.zeros(3, 6, dtype=torch.int64))

    def forward(self, x, row, overwritten):
        before = self.latest * self.counts[1:]
        self.latest.copy_(x[:2])
        self.counts.copy_(row + 1)
        overwritten.copy_(row)
        return before


@pytest.mark.parametrize("flags", [[], ["--cpu-only"]])
def test_a_copy_into_state_or_an_input_broadcasts_and_converts(pumice, form, flags):
    model = Overwriter()
    calls = [(torch.randn(n, 6), torch.randn(6) * 5, torch.zeros(4, 6).half()) for n in (5, 1, 3)]
    archive = pumice.export(model, calls[0], ({0: Dim.AUTO}, None, None), form=form)
    program = pumice.lower(archive, *flags).program
    pumice.compare(program, model, calls)
    overwritten = pumice.run(program, calls[:1])[0]["mutated_overwritten"]
    assert_matches(overwritten, to_array(calls[0][1].half().expand(4, 6)), tolerance=0)


@pytest.mark.parametrize("use", [lambda x: x, torch.sum], ids=["returned", "read"])
def test_a_decomposed_copy_that_may_be_what_is_used_is_refused(pumice, use):
    class Returner(Overwriter):
        def forward(self, row):
            return use(self.latest.copy_(row * 2))

    archive = pumice.export(Returner(), (torch.ones(6),), form="core")
    assert "without run_decompositions()" in pumice("lower", archive, status=3).stderr


def test_a_mutated_input_is_returned(pumice, form):
    class Model(nn.Module):
        def forward(self, x, kept):
            x[:, 1] = kept[:, 0]
            return x.sum()

    call = (torch.randn(3, 4), torch.randn(3, 4))
    lowered = pumice.lower(pumice.export(Model(), call, form=form))
    [result] = pumice.run(lowered.program, [call])
    after = copy.deepcopy(call)
    Model()(*after)
    assert sorted(result) == ["mutated_x", "output_0"]
    assert_matches(result["mutated_x"], to_array(after[0]))


@pytest.mark.parametrize("norm", [nn.functional.batch_norm, nn.functional.instance_norm])
def test_a_norm_in_training_mode_updates_its_statistics(pumice, norm):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("mean", torch.zeros(3))
            self.register_buffer("var", torch.ones(3))

        def forward(self, x):
            return norm(x, self.mean, self.var, None, None, True, 0.25), self.mean + self.var

    pumice.check(Model(), [(torch.randn(2, 3, 5),) for _ in range(3)])


def test_overlapping_state_is_refused(pumice):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("whole", torch.zeros(4))
            self.register_buffer("part", self.whole[1:3])

        def forward(self, x):
            self.whole.add_(x)
            return self.part * 2

    archive = pumice.export(Model(), (torch.ones(4),))
    assert "overlap in memory" in pumice("lower", archive, status=3).stderr


def test_autocast_keeps_its_casts(pumice):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = nn.Linear(6, 4)

        def forward(self, x):
            with torch.autocast("cpu", torch.bfloat16):
                y = self.linear(x).relu()
                with torch.autocast("cpu", enabled=False):
                    z = self.linear(x)
            return y, z

    pumice.check(Model(), rows_of(4), tolerance=1e-2)
