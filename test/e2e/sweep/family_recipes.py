"""Arguments for linear algebra, torchvision's operators, and other operators of many parts."""

import math

import torch

from .recipes import pick, recipe

LONGEST_SIDE = 40


def matrix_shape(draw, square=True):
    *batch, rows, columns = [2, 2, *draw.shape][-max(draw.rank, 2) :]
    rows, columns = min(rows, LONGEST_SIDE), min(columns, LONGEST_SIDE)
    return [*batch, rows, rows if square else columns]


def well_conditioned(draw, shape):
    """In any order of its rows, the pivots are clear. Its triangles are well conditioned too."""
    noise = draw.tensor(shape, torch.float64) / (8 * max(shape[-2:]))
    return (noise + 2 * torch.eye(*shape[-2:])).to(draw.dtype)


def shuffled(draw, matrices):
    rows = matrices.shape[-2]
    return matrices[..., draw.sample(range(rows), rows), :]


def right_sides(draw, shape, left):
    batch = draw.choice([shape[:-2], shape[1:-2], [2, *shape[:-2]]])
    return draw.tensor([*batch, *[shape[-1], draw.randint(1, 4)][:: 1 if left else -1]])


@recipe(r"_?linalg_solve|triangular_solve|cholesky_solve")
def system(draw):
    shape, left = matrix_shape(draw), "linalg" not in draw.op or draw.random() < 0.6
    matrices, sides = well_conditioned(draw, shape), right_sides(draw, shape, left)
    if "linalg" not in draw.op:
        return {"self": sides, "A": matrices, "input2": matrices}
    if "triangular" not in draw.op:
        matrices = shuffled(draw, matrices)
        sides = draw.choice([sides, sides, draw.tensor(shape[:-1]), draw.tensor(shape[-1:])])
    return {"self": matrices, "A": matrices, "B": sides, "left": left}


@recipe(r"(linalg_)?cholesky")
def positive_definite(draw):
    return {"self": well_conditioned(draw, matrix_shape(draw))}


@recipe(r"linalg_lu_solve|lu_unpack")
def lu_factors(draw):
    shape, left = matrix_shape(draw, square="solve" in draw.op), draw.random() < 0.5
    factors, pivots = torch.linalg.lu_factor(shuffled(draw, well_conditioned(draw, shape)))
    given = {"B": right_sides(draw, shape, left), "left": left}
    return given | {"LU": factors, "LU_data": factors, "pivots": pivots, "LU_pivots": pivots}


@recipe(r"linalg_householder_product|orgqr|ormqr")
def reflections(draw):
    *batch, rows, columns = matrix_shape(draw, square=False)
    rows, columns = max(rows, columns), min(rows, columns)
    packed, taus = torch.geqrf(draw.tensor([*batch, rows, columns]))
    taus, left = taus[..., : draw.randint(1, columns)].contiguous(), draw.random() < 0.5
    other = draw.tensor([*batch, *[rows, 3][:: 1 if left else -1]])
    given = {"input3": other, "left": left}
    return given | {"input": packed, "self": packed, "tau": taus, "input2": taus}


@recipe(r"_?linalg_(inv|det|slogdet|cond|matrix_power)|inverse|(log|slog)?det\.|matrix_power")
def invertible(draw):
    matrices = shuffled(draw, well_conditioned(draw, matrix_shape(draw)))
    order = draw.choice(["fro", "nuc"] if "str" in draw.op else [None, 1, -1, 2, -2, math.inf])
    return {"A": matrices, "self": matrices, "p": order, "n": draw.randint(-2, 3)}


@recipe(r"_?linalg_eig|(linalg_)?matrix_exp")
def square(draw):
    matrices = draw.tensor(matrix_shape(draw)) / 4
    return {"A": matrices, "self": matrices, "UPLO": draw.choice("LU")}


@recipe(r"_?linalg_(lu|qr|svd|pinv|matrix_rank)|(qr|geqrf|svd|pinverse)\.")
def rectangular(draw):
    matrices = shuffled(draw, well_conditioned(draw, matrix_shape(draw, square=False)))
    given = {"mode": draw.choice(["reduced", "complete", "r"]), "driver": None, "hermitian": False}
    for name in ("atol", "rtol", "tol", "rcond"):
        given[name] = torch.tensor(0.125) if "tensor" in draw.op else 0.125
    return given | dict.fromkeys(["A", "self", "input"], matrices)


@recipe(r"_linalg_check_errors")
def no_errors(draw):
    return {"info": torch.zeros(draw.shape, dtype=torch.int32), "is_matrix": not draw.shape}


@recipe(r"_grouped_mm|transformers\.grouped_mm")
def grouped_product(draw):
    groups, sizes = draw.randint(1, 4), [8 * count for count in pick(draw, 1, 3, 3)]
    ranks = (2, 3) if "transformers" in draw.op else (draw.rank, draw.choice([2, 3]))
    lhs = draw.tensor([groups, *sizes[:2]][-ranks[0] :])
    rhs = draw.tensor([groups, *sizes[1:]][-ranks[1] :])
    split = {(2, 3): sizes[0], (2, 2): sizes[1], (3, 2): sizes[2]}.get(ranks)
    offsets = None
    if split:
        ends = sorted(8 * end for end in pick(draw, 0, split // 8, groups - 1))
        offsets = torch.tensor([*ends, split], dtype=torch.int32)
    given = {"offs": offsets, "bias": None, "out_dtype": None}
    return given | {"self": lhs, "input": lhs, "mat2": rhs, "weight": rhs}


@recipe(r"_native_multi_head_attention|_transformer_encoder_layer")
def encoder_layer(draw):
    (batch, length, heads), width, hidden = pick(draw, 1, 3, 3), 6, 5
    x = draw.tensor([batch, length, width])
    shapes = {"qkv_weight": [3 * width, width], "qkv_bias": [3 * width]}
    shapes |= {"proj_weight": [width, width], "ffn_weight_1": [hidden, width]}
    shapes |= {"ffn_bias_1": [hidden], "ffn_weight_2": [width, hidden]}
    vectors = ["norm_weight_1", "norm_bias_1", "norm_weight_2", "norm_bias_2"]
    shapes |= {name: [width] for name in [*vectors, "proj_bias", "ffn_bias_2"]}
    given = {name: draw.tensor(shape) / 4 for name, shape in shapes.items()}
    kind = draw.choice([None, 0, 1, 2])
    given |= {"mask": None, "mask_type": kind}
    if kind is not None:
        shape = [[length], [batch], [batch, heads, length]][kind]
        given["mask"] = draw.tensor([*shape, length], torch.bool) & (torch.arange(length) > 0)
    given |= {"embed_dim": width, "num_head": heads, "num_heads": heads}
    return given | {"src": x, "query": x, "key": draw.tensor(x.shape), "value": x}


@recipe(r"pad_sequence")
def sequences(draw):
    parts = [draw.tensor([length, *draw.shape[1:]]) for length in pick(draw, 1, 4, 3)]
    return {"sequences": parts, "padding_side": draw.choice(["left", "right"])}


@recipe(r"_fused_moving_avg_obs")
def observer(draw):
    per_channel = draw.rank > 0 and draw.random() < 0.5
    shape = draw.shape[:1] if per_channel else [1]
    return {
        "self": draw.tensor(draw.shape),
        "observer_on": draw.below(2, [1]),
        "fake_quant_on": draw.below(2, [1]),
        "running_min": draw.uniform_tensor(shape) - draw.choice([0, 3]),
        "running_max": draw.uniform_tensor(shape) + 1,
        "scale": torch.ones(shape),
        "zero_point": torch.zeros(shape, dtype=torch.int32),
        "averaging_const": 0.125,
        "quant_min": draw.choice([-128, 0]),
        "quant_max": 127,
        "ch_axis": 0,
        "per_row_fake_quant": per_channel,
    }


def boxes(draw, count, extent):
    """Some reach outside. Every dtype holds their corners exactly."""
    corners = draw.below(extent, [count, 2]) - 2
    return torch.cat([corners, corners + 1 + draw.below(extent, [count, 2])], 1).to(draw.dtype)


@recipe(r"torchvision\.nms")
def suppression(draw):
    count = draw.randint(1, 70)
    scores = torch.randperm(count, generator=draw.generator).to(draw.dtype)
    return {"dets": boxes(draw, count, 8), "scores": scores, "iou_threshold": 0.4}


@recipe(r"torchvision\.(ps_)?roi")
def regions(draw):
    rows, columns = (draw.choice([1, 2, 4]) for _ in range(2))
    count = draw.randint(1, 5)
    pictures = draw.below(2, [count, 1]).to(draw.dtype)
    return {
        "input": draw.tensor([2, 2 * rows * columns, *pick(draw, 4, 9, 2)]),
        "rois": torch.cat([pictures, boxes(draw, count, 12)], 1),
        "spatial_scale": draw.choice([0.5, 1.0]),
        "pooled_height": rows,
        "pooled_width": columns,
        "sampling_ratio": draw.choice([-1, 0, 1, 2]),
    }


@recipe(r"torchvision\.deform_conv2d")
def deformable_convolution(draw):
    groups, offset_groups, *kernel = pick(draw, 1, 2, 4)
    given = {"groups": groups, "offset_groups": offset_groups}
    sizes, places = pick(draw, 4, 6, 2), []
    for side, size, taps in zip("hw", sizes, kernel, strict=True):
        stride, dilation, pad = *pick(draw, 1, 2, 2), draw.randint(0, 1)
        given |= {f"stride_{side}": stride, f"dilation_{side}": dilation, f"pad_{side}": pad}
        places.append((size + 2 * pad - dilation * (taps - 1) - 1) // stride + 1)
    taps = offset_groups * math.prod(kernel)
    return given | {
        "input": draw.tensor([2, 4, *sizes]),
        "weight": draw.tensor([6, 4 // groups, *kernel]),
        "offset": (draw.tensor([2, 2 * taps, *places]) * 8).round() / 8,
        "mask": draw.tensor([2, taps, *places]),
        "bias": draw.tensor([6]),
    }
