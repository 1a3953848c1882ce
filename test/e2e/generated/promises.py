"""Calls that PyTorch takes, but whose answers could not judge Pumice's."""

import re

import torch

CONVOLUTIONS = [f"aten.conv{axes}d.{form}" for axes in "123" for form in ("default", "padding")]
INDEXED = [f"aten.index_{name}.default" for name in ("add", "add_", "copy", "copy_", "select")]
PUTS = [
    f"aten.{name}{suffix}.default"
    for name in ("index_put", "_index_put_impl", "_unsafe_index_put")
    for suffix in ("", "_")
]
MASKED = [f"aten._unsafe_masked_index{name}.default" for name in ("", "_put_accumulate")]
COINS = ["aten.bernoulli.Tensor", "aten.bernoulli_.Tensor"]
ANTIALIASED = [
    f"aten._upsample_{kind}2d_aa.{form}"
    for kind in ("bilinear", "bicubic", "lanczos")
    for form in ("default", "vec")
]
REGIONS = [
    f"torchvision.{kind}roi_{way}.default" for kind in ("", "ps_") for way in ("align", "pool")
]
SMOOTH = [
    f"aten.upsample_{kind}2d.{form}"
    for kind in ("bilinear", "bicubic")
    for form in ("default", "vec")
]
COPIES = [
    f"aten.{name}.default"
    for name in ("copy", "slice_scatter", "select_scatter", "diagonal_scatter")
]


def picture_of(given):
    return given.get("self", given.get("input"))


def stays_wide(given):
    """For a result that is one pixel wide, PyTorch's filter repeats the first row."""
    return picture_of(given).size(-1) > 1 and (given.get("output_size") or [0])[-1] != 1


def names_its_pictures(given):
    """A region's first number is its picture, which torchvision reads even if it is not there."""
    pictures = given["rois"][..., 0]
    return ((pictures >= 0) & (pictures < given["input"].size(0))).all()


def puts_in_order(given):
    """Of several values for one position PyTorch keeps the last in memory, and promises none."""
    operands = [given["values"], *(index for index in given["indices"] if index is not None)]
    strides = ([step for step in operand.stride() if step] for operand in operands)
    return given.get("accumulate") or all(x == sorted(x, reverse=True) for x in strides)


def copies_to_distinct_places(given):
    """The copy of a view has its strides, unless one is 0, and so may share elements as it does."""
    view = given["self"]
    axes = sorted(x for x in zip(view.stride(), view.shape, strict=True) if x[1] > 1)
    reached = 0
    for stride, size in axes:
        if stride <= reached:
            return stride == 0
        reached += stride * (size - 1)
    return True


def has_statistics_for_each_channel(given):
    statistics = (given.get(name) for name in ("running_mean", "running_var"))
    return all(x is None or x.numel() == given["input"].size(1) for x in statistics)


PROMISES = {
    "aten._native_batch_norm_legit.default": has_statistics_for_each_channel,
    **dict.fromkeys(PUTS, puts_in_order),
    **dict.fromkeys(COPIES, copies_to_distinct_places),
    **dict.fromkeys(REGIONS, names_its_pictures),
    # PyTorch adds two boolean bounds as booleans.
    **dict.fromkeys(
        ["aten.rrelu.default", "aten.rrelu_.default"],
        lambda given: given.get("lower") is not True or given.get("upper") is not True,
    ),
    # Whether a float's lowest byte is zero is a matter of rounding.
    **dict.fromkeys(
        ["aten.view.dtype", "aten.view_copy.dtype"],
        lambda given: given["dtype"] != torch.bool or not given["self"].is_floating_point(),
    ),
    **dict.fromkeys(ANTIALIASED, stays_wide),
    **dict.fromkeys(
        SMOOTH, lambda given: picture_of(given).dtype != torch.uint8 or stays_wide(given)
    ),
    "aten._reshape_alias.default": lambda given: given["self"].is_contiguous(),
    "aten._reshape_alias_copy.default": lambda given: given["self"].is_contiguous(),
    # These give the factors of the matrix or of its transpose, by how it lies in memory.
    **dict.fromkeys(
        ["aten._linalg_det.default", "aten._linalg_slogdet.default"],
        lambda given: given["A"].is_contiguous(),
    ),
    # PyTorch reads `v` as if it were contiguous.
    **dict.fromkeys(
        ["aten._weight_norm.default", "aten._weight_norm_interface.default"],
        lambda given: given["v"].is_contiguous(),
    ),
    # Without input channels, PyTorch gives no output channels either.
    **dict.fromkeys(CONVOLUTIONS, lambda given: given["weight"].numel() > 0),
    "aten.addbmm_.default": lambda given: (
        given["self"].shape == (given["batch1"].size(1), given["batch2"].size(2))
    ),
    **dict.fromkeys(
        INDEXED, lambda given: (given["index"] < given["self"].size(given["dim"])).all()
    ),
    # If an operand is empty, PyTorch compares no sizes.
    "aten.scaled_dot_product_attention.default": lambda given: (
        given["query"].size(-1) == given["key"].size(-1)
        and given["key"].size(-2) == given["value"].size(-2)
    ),
    "aten._fused_rms_norm.default": lambda given: (
        given.get("weight") is None or [*given["weight"].shape] == [*given["normalized_shape"]]
    ),
    # For no samples, PyTorch leaves the reduced loss unwritten.
    "aten.multi_margin_loss.default": lambda given: given["self"].numel() > 0,
    **dict.fromkeys(MASKED + COINS, lambda given: given["self"].numel() > 0),
    # For a large count, Stirling's term cancels the others and leaves only their rounding.
    "aten.poisson_nll_loss.default": lambda given: (
        not given["full"] or given["target"].is_floating_point() or (given["target"] < 127).all()
    ),
    "aten.take_along_dim.default": lambda given: (
        given.get("dim") is None or (given["indices"] < given["self"].size(given["dim"])).all()
    ),
}
# The most elements times the shorter side. Factoring is cubic, and Pumice's methods are for
# matrices of a few hundred rows: on larger ones the CPU executor is too slow to tell from a hang.
MOST_WORK = {
    r"svd|eigh|eigvalsh|pinv|matrix_rank|linalg_cond|nuclear_norm": 4 * 10**7,
    r"linalg_(inv|solve|lu)|cholesky|[._](s?logdet|det|(ge)?qrf?|inverse)\.": 10**9,
}


def is_too_much_work(op, given):
    matrices = next(iter(given.values()), None)
    if not torch.is_tensor(matrices) or matrices.dim() < 2:
        return False
    dims = given.get("dim") or [-2, -1]
    if re.search(r"linalg_(matrix_)?norm", op) and given.get("ord") in (2, -2, "nuc"):
        op = "svd" if len(dims) == 2 else op
    limits = (most for names, most in MOST_WORK.items() if re.search(names, op))
    return any(matrices.numel() * min(map(matrices.size, dims)) > most for most in limits)


def is_nearly_singular(op, given):
    """Rounding then decides whether a pivot is exactly zero, and so whether the call fails."""
    if not re.search(r"(linalg_(lu_factor|inv|solve)(_ex)?|\.inverse)\.", op):
        return False
    matrices = next(iter(given.values()))
    ranks = torch.linalg.matrix_rank(matrices.double(), rtol=3e-7)
    return bool((ranks < min(matrices.shape[-2:])).any())


def require_fair(op, given):
    # With an empty batch, PyTorch overlooks a dilation of 0.
    is_collapsed = "conv" in op and not torch.tensor(given.get("dilation", 1)).all()
    if is_collapsed or ((promise := PROMISES.get(op)) and not promise(given)):
        raise ValueError("the call is not valid, though PyTorch would not notice")
    if is_too_much_work(op, given):
        raise ValueError("the matrices are too large to factor")
    if is_nearly_singular(op, given):
        raise ValueError("rounding decides whether the call fails")
