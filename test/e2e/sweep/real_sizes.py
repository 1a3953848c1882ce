"""Shapes of 10^5 to 10^7 elements, and arguments that move elements about in proportion to them.

Indices pass 32 bits, grids pass their limits and sums grow long only at such sizes.
"""

import math
import re

from .layers import WIDTHS

FEWEST_ELEMENTS, MOST_ELEMENTS = 10**5, 10**7
FACTORS = [2, 2, 2, 2, 3, 3, 4, 5, 5, 13, 17]
# Just past what a grid or an image may have along one axis.
LONG_AXES = [4097, 16_385, 65_537, 262_147]


def draw_elements(chance):
    """Mostly few, since time grows with them."""
    return int(FEWEST_ELEMENTS * (MOST_ELEMENTS / FEWEST_ELEMENTS) ** chance.random() ** 4)


def real_shape(chance, rank, elements):
    """It has between `elements` and twice as many, unless the rank is 0."""
    shape = [1] * rank
    if not shape:
        return shape
    if rank > 1 and chance.random() < 0.5:
        shape[chance.choice([1, -1])] = chance.choice(WIDTHS)
    free = [axis for axis, size in enumerate(shape) if size == 1]
    if chance.random() < 0.3:
        free = chance.sample(free, 1)
    elif chance.random() < 0.2 and (long := chance.choice(LONG_AXES)) * max(shape) < elements:
        shape[chance.choice(free)] = long
    while math.prod(shape) < elements:
        fitting = [factor for factor in FACTORS if math.prod(shape) * factor < 2 * elements]
        shape[chance.choice(free)] *= chance.choice(fitting)
    if chance.random() < 0.2:
        shape[shape.index(max(shape))] += 1
    return shape


def prime_factors(number):
    factors, trial = [], 2
    while trial * trial <= number:
        while number % trial == 0:
            factors.append(trial)
            number //= trial
        trial += 1
    return factors + [number] * (number > 1)


def reshape(draw):
    """Deals the factors out anew. A size that follows the call stands alone, or in the -1."""
    shape = [1] * draw.choice([1, 2, 2, 2, 3, 3, 4, 5])
    inferred = draw.randrange(len(shape))
    for factor in prime_factors(math.prod(draw.shape)):
        if factor not in draw.dynamic_sizes:
            shape[draw.randrange(len(shape))] *= factor
    shape[inferred] = -1
    for size in draw.shape:
        if size in draw.dynamic_sizes and draw.random() < 0.5:
            shape.insert(draw.randint(0, len(shape)), size)
    return dict.fromkeys(["size", "shape"], shape)


def transpose(draw):
    order = draw.sample(range(draw.rank), draw.rank)
    return {"dims": order, "dim0": order[0], "dim1": order[-1]}


def part_of_an_axis(draw):
    axis = draw.randrange(draw.rank)
    size = draw.shape[axis]
    start = draw.randint(0, size // 4)
    length = draw.randint(size // 2, size - start)
    return {
        "dim": axis,
        "start": start,
        "end": draw.choice([None, start + length, -1]),
        "length": length,
        "step": draw.choice([1, 1, 2, 3]),
        "split_size": size // draw.randint(1, 3) + 1,
    }


def roll(draw):
    axis = draw.randrange(draw.rank)
    return {"dims": [axis], "shifts": [draw.randint(-draw.shape[axis], draw.shape[axis])]}


def gather(draw):
    axis = draw.randrange(draw.rank)
    shape = draw.shape if "gather" in draw.op else [draw.shape[axis]]
    return {"dim": axis, "index": draw.below(draw.shape[axis], shape)}


def resize(draw):
    sizes = [max(size * draw.randint(5, 14) // 10, 1) for size in draw.shape[2:]]
    unscaled = dict.fromkeys(["scale_factors", "scales", "scales_d", "scales_h", "scales_w"])
    return {"output_size": sizes, **unscaled}


MOVES = {
    r"(view|reshape)\.default": reshape,
    r"(permute\.|transpose\.int)": transpose,
    r"(slice\.|narrow\.default|split\.Tensor)": part_of_an_axis,
    r"roll\.": roll,
    r"(gather|index_select)\.": gather,
    r"_?upsample": resize,
}


def move_for(name):
    """How to draw the arguments of the operator at a real size, if it is one of these."""
    short = name.removeprefix("aten.")
    return next((move for pattern, move in MOVES.items() if re.match(pattern, short)), None)
