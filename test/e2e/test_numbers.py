"""Python's integers and floats within a model."""

import math

import pytest
import torch
from harness import Lambda
from torch.export import Dim, export
from torch.testing import assert_close

import pumice as package

ONE = torch.ones(1, dtype=torch.float64)


def lower_on_integer(function, example=5, **options):
    module = Lambda(lambda x, k: x * function(k))
    x = ONE if options else ONE.float()
    exported = export(module, (x, example), dynamic_shapes=((None, Dim.DYNAMIC),))
    program = package.lower(exported, **options)
    return lambda k: program(x, k).item()


@pytest.mark.parametrize("options", [{}, {"cpu_only": True}])
@pytest.mark.parametrize(
    ("function", "refused", "message"),
    [
        (lambda k: (k * 1103515245 + 12345) % 1000, 1_700_000_000_000, "64 bits"),
        (lambda k: 7 // (k - 2), 2, "divide by zero"),
        (lambda k: 7 / (k - 2), 2, "divide by zero"),
        (lambda k: (1 << k) % 7, 70, "64 bits"),
    ],
)
def test_an_integer_is_right_or_refused(function, refused, message, options):
    run = lower_on_integer(function, **options)
    assert run(9) == pytest.approx(function(9))
    with pytest.raises(package.Error, match=message):
        run(refused)


@pytest.mark.parametrize(
    "function",
    [
        lambda k: k * 1.0 % 0.1,
        lambda k: k * 0.5 % -0.3,
        lambda k: round(k / 20, 1),
        lambda k: round(k / 2),
        lambda k: round(k * 5.0, -1),
        lambda k: math.ceil(k / 3) + math.floor(k / 4),
        lambda k: k / 2**63,
        lambda k: math.trunc(k / 2) % 8,
        lambda k: k // 4 + k % 3,
        lambda k: 11 % (2 * k - 9) + 11 // (2 * k - 9),
    ],
)
def test_arithmetic_is_pythons(function):
    run = lower_on_integer(function, cpu_only=True)
    for k in (1, 3, 5, 7, 9, 0, -7, 2**53 + 3):
        assert run(k) == function(k), k


def test_a_guard_rounds_as_python_does(pumice):
    def function(x):
        return x * 2 if round(x.shape[0] / 20, 1) > 0.3 else x

    program = pumice.lower(pumice.export(function, (torch.ones(9),), [{0: Dim.AUTO}])).program
    pumice.compare(program, function, [(torch.ones(8),)])
    assert "round" in pumice.refusal(program, (torch.ones(7),))


def test_integers_past_64_bits_meet_tensors(pumice):
    def function(x, ids):
        return x / 2**63, ids / 2**63, x < 2**63, ids * 0x9E3779B97F4A7C15

    call = (torch.tensor([3e18, 1e19]), torch.tensor([3, 2**62]))
    pumice.check(function, [call])
    archive = pumice.export(lambda ids: ids % 2**63, call[1:])
    assert "past 64 bits" in pumice("lower", archive, status=3).stderr


def test_a_negative_integer_is_refused_only_by_a_guard():
    def function(x, k):
        return x.roll(k) if k >= 0 else x

    exported = export(Lambda(function), (torch.arange(4.0), 3), dynamic_shapes=((None, Dim.AUTO),))
    program = package.lower(exported, cpu_only=True)
    assert_close(program(torch.arange(4.0), 0), torch.arange(4.0))
    with pytest.raises(package.Error, match="inputs_1"):
        program(torch.arange(4.0), -1)


def test_a_trapezoid_of_integers_wraps_as_in_pytorch(pumice):
    y = torch.tensor([2**30 + 5, 2**30, 2**30 + 64], dtype=torch.int32)
    pumice.check(lambda y, x: (torch.trapezoid(y, x), torch.trapezoid(y)), [(y, y % 7)])
