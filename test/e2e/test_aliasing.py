"""Results that depend on which tensors share memory: each is right, or refused by name."""

import copy
import json

import pytest
import torch
from harness import Holder, Lambda
from torch.export import Dim, export
from torch.testing import assert_close

import pumice as package


def right_or_refused(pumice, function, calls, shapes=None, *, form="default"):
    """Says of each call whether it ran. One that runs must be right."""
    program = package.lower(pumice.export(function, calls[0], shapes, form=form), cpu_only=True)
    ran = []
    for call in calls:
        try:
            actual = program(*copy.deepcopy(call))
        except package.Error as error:
            assert "clone" in str(error)
            ran.append(False)
        else:
            assert_close(actual, function(*copy.deepcopy(call)))
            ran.append(True)
    return ran


def add_head_at(x, start):
    start = start.item() if isinstance(start, torch.Tensor) else start
    torch._check(start >= 0)
    torch._check(start <= 4)
    y = x.clone()
    y.narrow(1, start, 4).add_(y[:, :4])
    return y


@pytest.mark.parametrize("number", [int, torch.tensor], ids=["input", "data"])
def test_an_overlap_that_a_number_sets_is_checked_at_the_call(pumice, form, number):
    calls = [(torch.randn(2, 8), number(start)) for start in (4, 0, 1, 3)]
    shapes = (None, Dim.DYNAMIC) if number is int else None
    ran = right_or_refused(pumice, add_head_at, calls, shapes, form=form)
    assert ran == [True, True, False, False]


def test_an_overlap_at_a_start_that_tracing_does_not_bound(pumice):
    def function(x, row):
        y = x.clone()
        y[row.item()][1:].add_(y[1][:-1])
        return y

    calls = [(torch.randn(3, 5), torch.tensor(row)) for row in (0, 2, 1, -2, -1)]
    assert right_or_refused(pumice, function, calls) == [True, True, False, False, True]


def test_an_overlap_at_a_small_size_is_checked_at_the_call(pumice, form):
    def function(x):
        y = x.clone()
        y[:, -4:] += y[:, :4]
        return y

    calls = [(torch.randn(2, n),) for n in (12, 8, 7, 5)]
    ran = right_or_refused(pumice, function, calls, [{1: Dim("n", min=5, max=16)}], form=form)
    assert ran == [True, True, False, False]


def test_interleaved_views_of_any_size_never_overlap(pumice):
    def function(x):
        y = x.clone()
        y[..., 1::2] += y[..., ::2]
        y[:, -1] *= y[:, 0]
        y[..., y.shape[2] // 2 :] -= y[..., : y.shape[2] // 2]
        return y

    calls = [(torch.randn(*sizes),) for sizes in ((3, 5, 8), (1, 4, 4), (2, 2, 6))]
    shapes = [{0: Dim.AUTO, 1: Dim.AUTO, 2: 2 * Dim("pairs")}]
    program = package.lower(pumice.export(function, calls[0], shapes), cpu_only=True)
    for call in calls:
        assert_close(program(*call), function(*call))


def test_windows_whose_step_is_an_input(pumice):
    def function(x, step):
        y = x.clone()
        y.as_strided((3, 4), (step, 1)).neg_()
        return y

    calls = [(torch.randn(20), step) for step in (5, 6, 8, 3, 2)]
    ran = right_or_refused(pumice, function, calls, (None, Dim.DYNAMIC))
    assert ran == [True, True, True, False, False]


def test_strides_that_meet_without_dividing_each_other(pumice):
    archive = pumice.export(lambda x: x.as_strided((4, 3), (2, 3)).neg_(), (torch.ones(20),))
    assert "share memory" in pumice("lower", archive, status=3).stderr


@pytest.mark.parametrize("flatten", [torch.Tensor.contiguous, torch.ravel, torch.flatten])
def test_a_copy_is_a_view_where_data_leaves_one_row(pumice, flatten):
    def function(x, mask):
        rows = x[mask]
        flatten(rows.t()).add_(1)
        return rows

    calls = [(torch.randn(3, 4), torch.arange(3) < kept) for kept in (2, 1, 0, 3)]
    pumice.check(function, calls, all_on_gpu=False)


def test_an_overlap_through_a_copy_that_is_a_view_at_size_1(pumice):
    def function(x):
        y = x.clone()
        dense = y.t().contiguous()
        dense[1:].add_(y.t()[:-1])
        return y, dense

    calls = [(torch.randn(rows, 4),) for rows in (3, 2, 1)]
    assert right_or_refused(pumice, function, calls, [{0: Dim.AUTO}]) == [True, True, False]


def shifted_sum(x):
    y = x.clone()
    y[:, 1:] += y[:, :-1]
    return y


@pytest.mark.parametrize("decomposes", [False, True])
def test_decomposing_does_not_hide_an_overlap(decomposes):
    exported = export(Lambda(shifted_sum), (torch.ones(2, 5),))
    with pytest.raises(package.UnsupportedError, match="clone that operand"):
        package.lower(exported.run_decompositions() if decomposes else exported)


@torch.library.custom_op("aliasing::halve", mutates_args=())
def halve(x: torch.Tensor) -> torch.Tensor:
    return x / 2


halve.register_fake(torch.empty_like)


def test_decomposing_one_operator_leaves_the_views_and_keeps_its_guards(monkeypatch):
    def function(x):
        y = halve(x)
        y.t().contiguous().add_(1)
        return y

    def rule(x):
        return x * torch.tensor(0.5) if x.shape[0] < 6 else x

    table = torch._decomp.decomposition_table
    monkeypatch.setitem(table, torch.ops.aliasing.halve.default, rule)
    exported = export(Lambda(function), (torch.ones(3, 4),), dynamic_shapes=(({0: Dim.AUTO},),))
    for _ in range(2):
        program = package.lower(exported, cpu_only=True)
        for x in (torch.randn(5, 4), torch.randn(1, 4)):
            assert_close(program(x), function(x))
        with pytest.raises(package.Error, match="6"):
            program(torch.ones(6, 4))


def test_one_example_for_two_inputs_admits_only_equal_ones(pumice, form):
    def function(a, unused, b):
        return a - 2 * b

    x, other = torch.tensor([1.0, torch.nan]), torch.ones(2)
    program = pumice.lower(pumice.export(function, (x, other, x), form=form)).program
    pumice.compare(program, function, [(x, other * 3, x.clone())])
    assert "inputs_0 and inputs_2" in pumice.refusal(program, (other, other, x))


def test_one_example_for_two_inputs_may_not_be_written():
    x = torch.ones(2)
    with pytest.raises(package.UnsupportedError, match="separate tensor"):
        package.lower(export(Lambda(lambda a, b: a.add_(1) + b), (x, x)))


def with_second_name(view, start):
    module = Holder(lambda m, x: m.total.add_(x).sum() + m.other, total=start.clone())
    module.register_buffer("other", view(module.total), persistent=False)
    return module


@pytest.mark.parametrize("view", [lambda t: t[1:], lambda t: t.view(torch.int32)])
def test_state_that_overlaps_across_entries_is_refused(pumice, view):
    exported = export(with_second_name(view, torch.arange(4.0)), (torch.ones(4),))
    with pytest.raises(package.UnsupportedError, match="total and other overlap"):
        package.lower(exported)
    torch.export.save(exported, pumice.folder / "model.pt2")
    assert "whether other" in pumice("lower", "model.pt2", status=3).stderr


@pytest.mark.parametrize("view", [torch.detach, torch.clone])
def test_python_knows_whether_equal_buffers_are_one(view):
    module, x = with_second_name(view, torch.zeros(4)), torch.ones(4)
    program = package.lower(export(module, (x,)), cpu_only=True)
    for _ in range(2):
        assert_close(program(x), module(x))


def test_conjugated_and_negated_weights_keep_their_sign():
    plain = torch.randn(3, dtype=torch.complex64)
    module = Holder(
        lambda m, x: (x * m.conjugated + m.plain * 2).imag + m.negated,
        plain=plain,
        conjugated=plain.conj(),
        negated=plain.clone().conj().imag,
    )
    x = torch.randn(3)
    assert_close(package.lower(export(module, (x,)), cpu_only=True)(x), module(x))


def test_as_strided_may_not_read_the_gaps_of_an_input():
    exported = export(Lambda(lambda x: x.as_strided((3,), (1,))), (torch.ones(8)[::2],))
    with pytest.raises(package.UnsupportedError, match="gaps"):
        package.lower(exported)


def test_as_strided_scatter_may_not_write_outside_its_operand():
    module = Lambda(lambda x, y: x[4:].as_strided_scatter(y, (3,), (1,), 1))
    with pytest.raises(package.UnsupportedError, match="outside its operand"):
        package.lower(export(module, (torch.ones(8), torch.ones(3))))


def test_a_branch_may_write_a_buffer(pumice):
    def refresh(x, cache):
        cache[1].copy_(x.tanh())
        return x + 1

    def function(m, x):
        earlier = m.cache[1]
        with torch.no_grad():
            y = torch.cond(x.sum() > 0, refresh, lambda x, cache: x + cache[1], (x, m.cache))
        return y + earlier

    calls = [(sign * torch.rand(5),) for sign in (1, -1, 1, -1)]
    pumice.check(Holder(function, cache=torch.zeros(2, 5)), calls, all_on_gpu=False)


def test_each_view_in_pytorchs_schemas_is_declared_as_one(pumice):
    def is_view(name):
        namespace, op, overload = name.split(".")
        # The importer decides from its arguments whether a conversion copies.
        if namespace != "aten" or op == "to":
            return False
        overload = getattr(getattr(torch.ops.aten, op, None), overload, None)
        return overload is not None and overload.is_view

    listed = json.loads(pumice("ops", "--format", "json").stdout)
    views = {entry["name"]: entry["view"] for entry in listed if is_view(entry["name"])}
    assert "aten.select.int" in views
    assert [name for name, is_declared in views.items() if not is_declared] == []
