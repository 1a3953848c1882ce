"""The host's half of a program: its signature, state and reads, with every node on the CPU."""

import pytest
import torch
from torch import nn
from torch.export import Dim

CPU = {"flags": ["--cpu-only"], "all_on_gpu": False}


def test_a_size_is_solved_from_the_only_dimension_that_holds_it(pumice):
    def function(x):
        return x[1::2] * x.shape[0]

    shapes = ({0: 2 * Dim("half", min=2, max=20) + 1},)
    pumice.check(function, [(torch.randn(n),) for n in (7, 5, 41)], shapes, **CPU)
    for size in 8, 43:
        assert str(size) in pumice.refusal(pumice.folder / "model.pumice", (torch.randn(size),))


class Swapping(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("a", torch.arange(3.0))
        self.register_buffer("b", torch.ones(3))

    def forward(self, x):
        old_a, old_b = self.a.clone(), self.b.clone()
        self.a.copy_(old_b)
        self.b.copy_(old_a)
        return old_a, old_b + x


def test_state_is_read_before_any_is_written(pumice, form):
    pumice.check(Swapping(), [(torch.randn(3),) for _ in range(3)], form=form, **CPU)


def test_a_value_read_from_a_tensor_is_guarded_before_it_is_used(pumice):
    def function(x, count):
        length = count.sum().item()
        torch._check(length >= 0)
        torch._check(length <= 5)
        return x.repeat(length)

    calls = [(torch.randn(2), torch.tensor([n, 0])) for n in (3, 0, 5)]
    pumice.check(function, calls, **CPU)
    call = torch.randn(2), torch.tensor([2**40, 0])
    assert "item" in pumice.refusal(pumice.folder / "model.pumice", call)


@pytest.mark.parametrize(
    "flags", [["--cpu-only"], ["--cpu-op", "aten.scaled_dot_product_attention"]]
)
def test_large_attention_stops_at_the_last_visible_key(pumice, flags):
    def run(q, k, last):
        visible = torch.arange(k.shape[2]) <= last[:, None]
        return torch.nn.functional.scaled_dot_product_attention(q, k, k * 2, visible)

    def call(*last):
        return torch.randn(1, 8, len(last), 4), torch.randn(1, 8, 9000, 4), torch.tensor(last)

    calls = [call(5, 40, 7), call(-1, 0), call(-3, -1), call(8999, 20000, 3)]
    queries = Dim("queries", min=2, max=512)
    archive = pumice.export(run, calls[0], ({2: queries}, None, {0: queries}))
    program = pumice.lower(archive, *flags).program
    pumice.compare(program, run, calls)
    # A hidden key is not read at all.
    q, k, last = calls[0]
    clean = pumice.run(program, [calls[0]])[0]["output_0"]
    k[:, :, 41:] = torch.nan
    assert (pumice.run(program, [(q, k, last)])[0]["output_0"] == clean).all()
