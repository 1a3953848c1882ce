"""Lavapipe rarely shows a missing barrier, so programs are proved to have all that they need."""

import pytest
import torch
from harness import Holder
from torch import nn, randn
from torch.export import Dim

LENGTH = {1: Dim("length", min=2, max=300)}


def encoder():
    layers = [nn.TransformerEncoderLayer(32, 4, 64, batch_first=True) for _ in range(3)]
    return nn.Sequential(*layers).eval(), (randn(2, 9, 32),), (LENGTH,)


def branches():
    def run(m, x):
        for layers in m.blocks:
            x = torch.cat([layer(x) for layer in layers], 1).softmax(1)
        return x

    blocks = [nn.ModuleList(nn.Conv2d(16, 8, k, padding="same") for k in (1, 3)) for _ in range(4)]
    return Holder(run, blocks=nn.ModuleList(blocks)), (randn(1, 16, 12, 12),), None


def state_that_is_overwritten():
    def run(m, x):
        before = m.total.cumsum(1)
        m.total.copy_(x)
        return before

    return Holder(run, total=torch.zeros(3, 8)), (randn(3, 8),), None


def chains_of_unequal_length():
    """The third kernel depends on the first, and not on the one just before it."""
    model = Holder(lambda m, x, y: (x.cumsum(1).cumsum(0), y.cumsum(1)))
    return model, (randn(5, 8), randn(3, 12)), None


@pytest.mark.parametrize(
    "build", [encoder, branches, state_that_is_overwritten, chains_of_unequal_length]
)
def test_no_size_has_a_hazard(pumice, storage, build):
    program = pumice.lower(pumice.export(*build()), "--storage", storage).program
    assert "No hazard at any size" in pumice("inspect", program, "--check-barriers").stdout
