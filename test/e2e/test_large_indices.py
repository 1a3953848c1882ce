"""Index arithmetic at the sizes of real activations, where it can pass 32 bits."""

import math

import pytest
import torch
from torch.export import Dim


def numbered(*shape):
    return torch.arange(math.prod(shape)).float().view(shape)


def test_transposes_that_do_not_cancel(pumice):
    def function(x):
        for rows in (480, 48, 7200, 25):
            x = x.view(x.shape[0], rows, -1).mT.flatten(1).relu()
        return x

    calls = [(numbered(batch, 230_400),) for batch in (2, 3)]
    pumice.check(function, calls, [{0: Dim("batch", min=2, max=8)}], tolerance=0)


def test_an_index_does_not_grow_with_the_views(pumice):
    def largest_kernel(count):
        def function(x):
            for _ in range(count):
                x = x.t().reshape(6, 10)
            return x

        pumice.check(function, [(numbered(6, 10),)], tolerance=0)
        pumice("inspect", "model.pumice", "--spirv", f"spirv{count}")
        return max(path.stat().st_size for path in (pumice.folder / f"spirv{count}").iterdir())

    assert largest_kernel(60) <= 1.2 * largest_kernel(20)


@pytest.mark.parametrize("bound", [None, 200_000])
def test_a_position_whose_square_passes_32_bits(pumice, bound):
    """Nearest-neighbour pooling multiplies a position by a size, and then divides."""

    def function(x):
        return torch.nn.functional.adaptive_max_pool1d(x, 70_001)

    calls = [(torch.randn(1, 1, length),) for length in (150_000, 80_003)]
    length = Dim.DYNAMIC(min=70_002, max=bound)
    pumice.check(function, calls, [{2: length}], tolerance=0)


def test_a_size_that_shrinks_as_an_integer_grows(pumice):
    def function(x, parts):
        rows = x.reshape(parts - 1, -1, 2873)
        return rows.count_nonzero(), rows.view(2704, -1) + 1

    x = torch.randint(3, (52, 442, 15, 1, 4), dtype=torch.int16)
    pumice.check(function, [(x, 5), (x, 3)], (None, Dim.DYNAMIC))


def test_a_result_is_written_whole_if_only_its_rounded_size_has_a_known_bound(pumice):
    def function(x, copies):
        return x.repeat(1, 1, copies - 1, 1).dsplit([-2, -1])[1] + 1

    x = torch.randn(2, 2, 4, 5)
    pumice.check(function, [(x, 5), (x, 7)], (None, Dim.DYNAMIC))
