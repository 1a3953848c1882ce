"""Which sizes a program accepts: recorded ranges, guards and --bound."""

import collections

import pytest
import torch
from torch import nn
from torch.export import Dim

Pair = collections.namedtuple("Pair", ["left", "right"])
torch.utils._pytree._register_namedtuple(Pair, serialized_type_name="test_guards.Pair")


class Branches(nn.Module):
    def forward(self, batch, pair, *, scale):
        tokens = batch["tokens"][0]
        sign = 1 if tokens.shape[0] % 3 == 0 else -1
        shift = 1 if pair.right.shape[0] % 2 == 0 or scale.shape[0] > 6 else -1
        return sign * tokens.sum() + pair.right.sum() * scale.sum() + shift


def branch_call(tokens, right):
    return ({"tokens": [torch.randn(tokens)]}, Pair(torch.randn(2), torch.randn(right)))


@pytest.mark.parametrize("strict", [False, True])
def test_a_branch_on_a_nested_input_is_checked(pumice, strict):
    dynamic = {0: Dim.DYNAMIC}
    shapes = {"batch": {"tokens": [dynamic]}, "pair": Pair(None, dynamic), "scale": dynamic}
    scale = torch.randn(5)
    program = torch.export.export(
        Branches(), branch_call(6, 4), {"scale": scale}, dynamic_shapes=shapes, strict=strict
    )
    torch.export.save(program, pumice.folder / "model.pt2")
    lowered = pumice.lower("model.pt2")

    call = branch_call(9, 8)
    [result] = pumice.run(lowered.program, [(*call, scale)])
    assert result["output_0"] == pytest.approx(Branches()(*call, scale=scale).item(), abs=1e-4)
    assert "batch_tokens_0:0 % 3" in pumice.refusal(lowered.program, (*branch_call(7, 4), scale))
    assert "pair_right:0 % 2" in pumice.refusal(lowered.program, (*branch_call(6, 3), scale))


def test_a_recorded_minimum_of_two_admits_less(pumice):
    def function(x):
        return x[:2] + x.shape[0]

    lowered = pumice.lower(pumice.export(function, (torch.randn(5, 3),), ({0: Dim.AUTO},)))
    pumice.compare(lowered.program, function, [(torch.randn(n, 3),) for n in (1, 2, 40, 0)])


def test_a_derived_size_keeps_its_own_range(pumice):
    def function(x):
        return x.view(-1, 4).sum(0)

    shapes = ({0: 4 * Dim("groups", min=2, max=5)},)
    lowered = pumice.lower(pumice.export(function, (torch.randn(12),), shapes))
    pumice.compare(lowered.program, function, [(torch.randn(n),) for n in (8, 20)])
    for size in (4, 10, 24):
        assert "inputs_0" in pumice.refusal(lowered.program, (torch.randn(size),))


def test_a_bound_limits_every_input_that_shares_the_size(pumice):
    rows = {0: Dim("rows")}
    archive = pumice.export(torch.add, (torch.randn(4), torch.randn(4)), (rows, rows))
    lowered = pumice.lower(archive, "--bound", "inputs_1:0=16")
    pumice.compare(lowered.program, torch.add, [(torch.randn(16), torch.randn(16))])
    assert "16" in pumice.refusal(lowered.program, (torch.randn(17), torch.randn(17)))


def test_python_values_are_baked_or_dynamic(pumice):
    def function(x, count, mode, factor):
        return x[:count] * factor if mode else x

    calls = [(torch.randn(9), count, True, 0.5) for count in (4, 9, 2)]
    lowered = pumice.lower(pumice.export(function, calls[0], (None, Dim.DYNAMIC, None, None)))
    pumice.compare(lowered.program, function, calls)
    assert "inputs_3" in pumice.refusal(lowered.program, (torch.randn(9), 4, True, 0.25))


def test_a_size_that_a_guard_holds_at_1_is_squeezed(pumice):
    calls = [(torch.randn(4, rows, 3),) for rows in (7, 4, 9)]
    pumice.check(lambda x: x.diagonal().unbind(-1)[2], calls, [{1: Dim.AUTO}], form="core")


def test_a_size_that_only_follows_from_the_guards_is_squeezed(pumice):
    def last_part(x):
        return x.tensor_split(7, 1)[6].squeeze()

    shapes = [{0: Dim.AUTO, 1: Dim.AUTO}]
    pumice.check(last_part, [(torch.randn(rows, 7),) for rows in (3, 5)], shapes)
