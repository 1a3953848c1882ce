"""Arguments for the operators that have tuned kernels, at sizes around the edges of tiles.

The recipes choose every shape themselves. These start from the shape of the draw, so that a step
can follow an earlier one, or have a real size.
"""

import math
import re

import torch

from .recipes import pick

WIDTHS = [1, 3, 4, 5, 8, 12, 15, 16, 17, 24, 32, 33, 48, 63, 64, 65, 72, 129]


def weights(draw, shape, terms):
    """Scaled so that a sum of so many terms keeps its size."""
    drawn = draw.tensor(shape)
    return (
        drawn / (draw.magnitude * math.sqrt(max(terms, 1))) if drawn.is_floating_point() else drawn
    )


def linear(draw):
    width, depth = draw.choice(WIDTHS), draw.shape[-1]
    return {
        "input": draw.tensor(draw.shape),
        "weight": weights(draw, [width, depth], depth),
        "bias": draw.choice([None, draw.tensor([width])]),
    }


def product(draw):
    """The value of the draw is the left operand or the right one."""
    *batch, rows, columns = draw.shape
    width = draw.choice(WIDTHS)
    if "matmul" in draw.op:
        batch = draw.choice([batch, [], [draw.choice([1, size]) for size in batch]])
    if draw.random() < 0.7:
        left, right = draw.tensor(draw.shape), weights(draw, [*batch, columns, width], columns)
    else:
        left, right = weights(draw, [*batch, width, rows], rows), draw.tensor(draw.shape)
    given = dict.fromkeys(["mat1", "batch1"], left)
    given |= dict.fromkeys(["other", "mat2", "batch2"], right)
    return given | {"self": draw.tensor(right.shape[-1:]) if "add" in draw.op else left}


def convolution(draw):
    axes, channels = draw.rank - 2, draw.shape[1]
    groups = draw.choice([1, 1, 1, max(channels, 1), math.gcd(channels, 4)])
    outputs = draw.choice([1, 2] if groups == channels > 1 else WIDTHS[:13])
    window = [draw.choice([1, 1, 2, 3, 3, 5]) for _ in range(axes)]
    inputs = channels // groups
    filters = [channels, outputs] if "transpose" in draw.op else [outputs * groups, inputs]
    return {
        "input": draw.tensor(draw.shape),
        "weight": weights(draw, filters + window, inputs * math.prod(window)),
        "bias": draw.choice([None, draw.tensor([outputs * groups])]),
        "groups": groups,
        "stride": draw.choice([[1] * axes, pick(draw, 1, 2, axes)]),
        "dilation": draw.choice([[1] * axes, pick(draw, 1, 2, axes)]),
        "padding": draw.choice([[size // 2 for size in window], pick(draw, 0, 2, axes)]),
        "output_padding": [0] * axes,
    }


def attention(draw):
    *batch, queries, depth = draw.shape
    keys = draw.choice([queries, draw.choice(WIDTHS)])
    shared = [*batch[:-1], *(draw.choice([1, heads, heads]) for heads in batch[-1:])]
    mask = draw.tensor([draw.choice([1, queries]), keys], draw.choice([torch.bool, draw.dtype]))
    return {
        "query": draw.tensor(draw.shape),
        "key": draw.tensor([*shared, keys, depth]) / 2,
        "value": draw.tensor([*shared, keys, draw.choice([depth, depth, draw.choice(WIDTHS)])]),
        "attn_mask": draw.choice([None, mask]),
    }


def pool(draw):
    return {"self": draw.tensor(draw.shape)}


LAYERS = {
    r"linear\.": linear,
    r"(matmul|mm|bmm|addmm|baddbmm)\.default": product,
    r"conv(_transpose)?[123]d\.": convolution,
    r"scaled_dot_product_attention": attention,
    r"(max|avg)_pool[123]d": pool,
}


def layer_for(name):
    """How to draw the arguments of the operator, if it is one of these."""
    short = name.removeprefix("aten.")
    return next((layer for pattern, layer in LAYERS.items() if re.match(pattern, short)), None)
