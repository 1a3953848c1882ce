"""NaNs and infinities on targets that cannot ask a driver to keep them."""

import ctypes
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import inf, nan, tensor

SPIRV_MAGIC = 0x07230203
SPIRV_HEADER_WORDS = 5
# Each ordered comparison of floats is followed by its unordered twin.
FLOAT_COMPARISONS = range(180, 192)
CHECKSUM = slice(40, 48)
VALUES = tensor([nan, -nan, inf, -inf, 0.0, -0.0, 1, -1, 0.3, -2.5, 3, 20])


def answer_comparisons_with_nans_wrongly(program):
    """Does to the kernels what a driver may do that assumes no NaNs."""
    data = bytearray(program.read_bytes())
    words = np.frombuffer(data, np.uint32, len(data) // 4)
    starts = np.flatnonzero(words == SPIRV_MAGIC)
    assert len(starts) > 0
    for start in starts:
        at = start + SPIRV_HEADER_WORDS
        while at < start + words[start - 1]:
            words[at] ^= words[at] & 0xFFFF in FLOAT_COMPARISONS
            at += words[at] >> 16
    digest = ctypes.CDLL(Path(sys.prefix, "lib", "libxxhash.so")).XXH3_64bits
    digest.restype = ctypes.c_uint64
    data[CHECKSUM] = bytes(8)
    data[CHECKSUM] = digest(bytes(data), ctypes.c_size_t(len(data))).to_bytes(8, "little")
    program.write_bytes(data)


def choices(x, y):
    return (
        *(x == y, x != y, x < y, x <= y, x > y, x >= y, x > 0, x == inf, x >= -inf),
        *(x.isnan(), x.isinf(), x.isfinite(), x.isposinf(), x.isclose(y), x.nan_to_num(7, 8, 9)),
        *(x.maximum(y), x.minimum(y), x.fmax(y), x.relu(), x.clamp(-2, -1), F.leaky_relu(x)),
        *(x[:, 2:].amax(1), x[:, 2:].amin(1), x.argmax(1), x.cummax(1)[0], x.nansum(0)),
        *(x.sort(stable=True)[1], x.sign(), x.abs(), x.floor(), x.ceil(), x.round(), x.trunc()),
    )


def functions(x, y):
    small = x.clamp(max=3).where(x.isfinite(), x)
    return (
        *(small.exp(), small.expm1(), x.log(), x.log1p(), x.sqrt(), x.rsqrt(), x.tanh()),
        *(x.erf(), x.erfc(), x.sigmoid(), x.sin(), x.atan2(y), small ** y.clamp(max=3), x / y),
        *(x.fmod(y), small.t() ** small, F.softplus(x), x.logaddexp(y)),
    )


def masked(x, y):
    mask = torch.zeros_like(x).masked_fill(x < y, -inf)
    rows = y.nan_to_num(0, 1, -1).sin()[None]
    attended = F.scaled_dot_product_attention(rows, rows.mT, rows, mask)
    return attended, mask.softmax(1), mask.log_softmax(0), mask.logsumexp(1), x.softmax(0)


@pytest.mark.parametrize("function", [choices, functions, masked])
def test_no_result_hangs_on_how_a_driver_compares_nans(pumice, function):
    call = (VALUES.repeat(len(VALUES), 1), VALUES.repeat(len(VALUES), 1).t().contiguous())
    (pumice.folder / "baseline.json").write_text('{"base": "generic"}')
    flags = ["--require-gpu", "--target", "baseline.json"]
    program = pumice.lower(pumice.export(function, call), *flags).program
    pumice.compare(program, function, [call])
    answer_comparisons_with_nans_wrongly(program)
    pumice.compare(program, function, [call])
