"""Random operators follow PyTorch's distributions, and repeat for a seed."""

import numpy as np
import torch
import torch.nn.functional as F
from torch.export import Dim

COUNT = 20_000
# Two samples of one distribution lie further apart than this about once in a million times.
LARGEST_GAP = 2.7 * (2 / COUNT) ** 0.5


def gap(first, second):
    """The Kolmogorov-Smirnov distance between two samples."""
    first, second = (np.sort(np.asarray(x, np.float64).ravel()) for x in (first, second))
    points = np.concatenate([first, second])
    shares = [np.searchsorted(x, points, "right") / x.size for x in (first, second)]
    return np.abs(shares[0] - shares[1]).max()


def draws(x, weights):
    return (
        torch.rand_like(x),
        torch.randn(COUNT),
        torch.randint(-5, 1 << 40, (COUNT,)),
        torch.randint_like(x, 7),
        x.clone().uniform_(-3, 2),
        x.clone().exponential_(2.5),
        x.clone().geometric_(0.3),
        x.clone().cauchy_(1, 2),
        torch.normal(x, 0.3),
        torch.bernoulli(x * 0.2),
        F.dropout(x, 0.75, training=True),
        torch.multinomial(weights, COUNT, replacement=True),
        torch.multinomial(weights.expand(COUNT, -1), 2)[:, 1],
    )


def test_distributions_match_pytorch(pumice):
    call = (torch.ones(COUNT), torch.tensor([0.0, 3, 1, 0, 6, 0]))
    [results] = pumice.run(pumice.lower(pumice.export(draws, call)).program, [call], "--seed", 1)
    for index, expected in enumerate(draws(*call)):
        actual = results[f"output_{index}"]
        assert (actual.dtype, actual.shape) == (expected.numpy().dtype, expected.shape), index
        assert gap(actual, expected) < LARGEST_GAP, index
    assert set(results["output_11"]) | set(results["output_12"]) == {1, 2, 4}


def test_a_seed_fixes_the_numbers_on_every_device(pumice, form):
    def noise(x):
        return torch.rand(x.shape), torch.rand(x.shape), torch.randperm(x.shape[0])

    calls = [(torch.zeros(3000),)] * 2
    archive = pumice.export(noise, calls[0], ({0: Dim("n", min=2, max=4000)},), form=form)

    def run(seed, *flags):
        results = pumice.run(pumice.lower(archive, *flags).program, calls, "--seed", seed)
        return np.array([list(result.values()) for result in results])

    numbers = run(7)
    np.testing.assert_array_equal(run(7, "--cpu-only"), numbers)
    np.testing.assert_array_equal(np.sort(numbers[0, 2]), np.arange(3000))
    # Between operators, calls, seeds and neighbouring elements.
    series = [*numbers.reshape(6, -1), *run(8)[0], np.roll(numbers[0, 0], 1)]
    assert np.abs(np.corrcoef(series) - np.eye(len(series))).max() < 0.1
