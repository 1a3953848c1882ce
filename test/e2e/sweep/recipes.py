"""Arguments for operators whose valid calls are too rare to guess, or unchecked by PyTorch."""

import functools
import re

import torch

RECIPES = {}


def recipe(pattern):
    """For the operators whose name, without `aten.`, starts with a match. The first recipe wins."""

    def register(function):
        RECIPES[pattern] = function
        return function

    return register


@functools.cache
def recipe_for(name):
    for pattern, function in RECIPES.items():
        if re.match(pattern, name.removeprefix("aten.")):
            return function
    return lambda _: {}


def pick(draw, lowest, highest, count):
    return [draw.randint(lowest, highest) for _ in range(count)]


def axes_of(draw):
    return int(re.search(r"(\d)d", draw.op)[1])


@recipe(r"_?conv(olution|[123]d|_transpose)")
def convolution(draw):
    axes = max(draw.rank - draw.choice([2, 2, 1]), 1)
    groups = draw.choice([1, 2])
    inputs, outputs = (groups * count for count in pick(draw, 1, 3, 2))
    shape = [2, inputs, *pick(draw, 3, 6, axes)][-draw.rank :]
    filters = draw.choice([[outputs, inputs // groups], [inputs, outputs // groups]])
    given = {
        "input": draw.tensor(shape),
        "weight": draw.tensor(filters + pick(draw, 1, 3, axes)),
        "bias": draw.choice([None, draw.tensor([outputs])]),
        "groups": groups,
    }
    given |= {name: pick(draw, 1, 2, axes) for name in ("stride", "dilation")}
    given["output_padding"] = [draw.randrange(stride) for stride in given["stride"]]
    return given | draw.choice([{"padding": pick(draw, 0, 1, axes)}, {"stride": [1] * axes}])


@recipe(r"fractional_max_pool")
def fractional_pool(draw):
    axes = axes_of(draw)
    return {
        "self": draw.tensor([2, 3, *pick(draw, 5, 7, axes)][-draw.rank :]),
        "kernel_size": pick(draw, 1, 2, axes),
        "random_samples": draw.uniform_tensor([2, 3, axes], draw.dtype),
    }


@recipe(r"max_unpool")
def unpool(draw):
    axes = axes_of(draw)
    positions = torch.randperm(3**axes, generator=draw.generator)[: 2**axes].view([2] * axes)
    shape = draw.shape[:-axes] + [2] * axes
    return {
        "self": draw.tensor(shape),
        "indices": positions.expand(shape).clone(),
        "output_size": [3] * axes,
    }


@recipe(r"(max|avg)_pool|im2col")
def pool(draw):
    return {"self": draw.tensor(draw.shape[:1] + pick(draw, 3, 5, draw.rank - 1))}


@recipe(r"col2im")
def fold(draw):
    window = {"kernel_size": [2, 2], "dilation": [1, 2], "padding": [1, 0], "stride": [2, 1]}
    return {"self": draw.tensor([*draw.shape[:-2], 8, 9]), "output_size": [4, 5], **window}


@recipe(r"_?upsample")
def resize(draw):
    axes = draw.rank - 2
    factors = [draw.choice([1.0, 1.5, 2.0]) for _ in range(axes)]
    if draw.op.endswith("vec") and draw.random() < 0.5:
        return {
            "input": draw.tensor([size + 1 for size in draw.shape]),
            "output_size": None,
            "scale_factors": factors,
        }
    unscaled = dict.fromkeys(["scale_factors", "scales", "scales_d", "scales_h", "scales_w"])
    return {"output_size": pick(draw, 2, 7, axes), **unscaled}


@recipe(r"grid_sampler")
def grid_sample(draw):
    axes = max(draw.rank - 2, 1)
    return {"grid": draw.tensor([*draw.shape[:1], *pick(draw, 1, 3, axes), axes]) / 2}


@recipe(r"affine_grid")
def affine_grid(draw):
    axes = draw.choice([2, 3])
    return {"theta": draw.tensor([2, axes, axes + 1]), "size": [2, *pick(draw, 1, 4, axes + 1)]}


@recipe(r"pixel_shuffle")
def pixel_shuffle(draw):
    return {"self": draw.tensor([*draw.shape[:-3], 8, *draw.shape[-2:]])}


@recipe(r".*(batch_norm|instance_norm|group_norm)")
def channel_norm(draw):
    batch, channels, *rest = draw.shape
    given = {name: draw.choice([None, draw.tensor([channels])]) for name in ("weight", "bias")}
    given |= {"N": batch, "C": channels, "HxW": torch.Size(rest).numel()}
    measures = "no_stats" in draw.op or ("_no_" not in draw.op and draw.random() < 0.3)
    given |= dict.fromkeys(["training", "use_input_stats"], measures)
    if measures:
        return given | {"running_mean": None, "running_var": None}
    statistics = {"running_mean": draw.tensor([channels])}
    return given | statistics | {"running_var": draw.uniform_tensor([channels], draw.dtype)}


@recipe(r"(lstm|gru|rnn_relu|rnn_tanh)")
def recurrent(draw):
    gates = 4 if "lstm" in draw.op else 3 if "gru" in draw.op else 1
    layers, directions = pick(draw, 1, 2, 2)
    is_cell, has_biases = "cell" in draw.op, draw.random() < 0.5

    def weights(width):
        shapes = [[gates * 2, width], [gates * 2, 2]] + [[gates * 2]] * (2 * has_biases)
        return [draw.tensor(shape) / 4 for shape in shapes]

    widths = [3] * directions + [2 * directions] * directions * (layers - 1)
    hidden = [draw.tensor([4, 2] if is_cell else [layers * directions, 4, 2]) for _ in range(2)]
    return dict(zip(("w_ih", "w_hh", "b_ih", "b_hh"), [*weights(3), None, None], strict=False)) | {
        "input": draw.tensor([4, 3] if is_cell else [4, 4, 3]),
        "hx": hidden if gates == 4 else hidden[0],
        "params": [weight for width in widths for weight in weights(width)],
        "has_biases": has_biases,
        "num_layers": layers,
        "bidirectional": directions == 2,
        "train": False,
    }


@recipe(r"_?embedding_bag")
def embedding_bag(draw):
    return {
        "weight": draw.tensor([5, 3]),
        "indices": draw.below(5, [6]),
        "offsets": torch.tensor([0, 2, 2, 6]),
        "per_sample_weights": draw.choice([None, None, draw.tensor([6])]),
    }


@recipe(r"_unsafe_masked_index|(_unsafe_)?index(_put)?\.")
def index(draw):
    shape = draw.shape
    count = draw.randint(1, len(shape))
    indices = [torch.randperm(min(shape), generator=draw.generator) for _ in range(count)]
    indices[:-1] = [draw.choice([None, positions]) for positions in indices[:-1]]
    return {"indices": indices}


@recipe(r"index_(add|copy|reduce)")
def index_update(draw):
    axis = draw.randrange(max(draw.rank, 1))
    order = torch.randperm(draw.shape[axis] if draw.shape else 1, generator=draw.generator)
    return {"dim": axis, "index": order, "source": draw.tensor(draw.shape)}


@recipe(r"scatter")
def scatter(draw):
    axis = draw.randrange(max(draw.rank, 1))
    distinct = draw.uniform_tensor(draw.shape).argsort(axis)
    return {"dim": axis, "index": distinct, "src": draw.tensor(draw.shape)}


@recipe(r"put\.")
def put(draw):
    return {"index": torch.randperm(torch.Size(draw.shape).numel(), generator=draw.generator)}


@recipe(r"searchsorted|bucketize")
def search(draw):
    return {
        "sorted_sequence": draw.tensor(draw.shape).sort().values,
        "boundaries": draw.tensor([5]).sort().values,
        "sorter": None,
    }


@recipe(r"(nan)?quantile")
def quantile(draw):
    return {"q": draw.choice([0.25, draw.uniform_tensor(draw.choice([[], [3]]), draw.dtype)])}


@recipe(r"binary_cross_entropy\.|bernoulli|multinomial")
def probabilities(draw):
    return {name: draw.uniform_tensor(draw.shape, draw.dtype) for name in ("self", "target")}


@recipe(r"nll_loss|cross_entropy|multi_margin")
def class_loss(draw):
    axis = min(draw.rank - 1, 1)
    classes = draw.shape[axis]
    labels = draw.below(classes, draw.shape[:axis] + draw.shape[axis + 1 :])
    return {
        "target": draw.choice([labels, labels, draw.uniform_tensor(draw.shape, draw.dtype)]),
        "weight": draw.choice([None, draw.uniform_tensor([classes], draw.dtype)]),
    }


@recipe(r"multilabel_margin|(cosine|hinge)_embedding_loss")
def signed_labels(draw):
    return {"target": draw.below(3, draw.choice([draw.shape, draw.shape[:-1]])) - 1}


@recipe(r"_?(linalg_)?cross\.")
def cross(draw):
    shape = [*(2 if size == 3 else size for size in draw.shape[:-1]), 3]
    return {"self": draw.tensor(shape), "other": draw.tensor(shape)}


@recipe(r"(add|badd|addb)?(b?mm|mv)\.|_int_mm|bilinear")
def matrix_product(draw):
    batch = draw.choice([[], [2]])
    left, right = draw.tensor([*batch, 3, 5]), draw.tensor([*batch, 5, 4])
    given = dict.fromkeys(["mat", "mat1", "batch1"], left) | dict.fromkeys(
        ["mat2", "batch2"], right
    )
    given |= {
        "input1": left,
        "input2": left,
        "weight": draw.tensor([4, 5, 5]),
        "bias": draw.tensor([4]),
    }
    return given | {
        "vec": draw.tensor([5]),
        "self": draw.choice([left, draw.tensor(draw.choice([[], [3], [3, 4]]))]),
    }


@recipe(r"_weight_int8pack_mm")
def packed_product(draw):
    return {
        "self": draw.tensor([3, 16]),
        "mat2": draw.tensor([4, 16], torch.int8),
        "scales": draw.tensor([4]),
    }


@recipe(r"einsum")
def einsum(draw):
    batch = draw.shape[2:]
    equation, *shapes = draw.choice(
        [
            ("...ij,...jk", [*batch, 2, 3], [*batch[1:], 3, 4]),
            ("i...i->...i", [3, *batch, 3]),
            ("ji...", [2, 3, *batch]),
            ("ij...->j", [2, 3, *batch]),
            ("ab,b...c,cd->d...a", [2, 3], [3, *batch, 4], [4, 5]),
        ]
    )
    return {"equation": equation, "tensors": [draw.tensor(shape) for shape in shapes], "path": None}


@recipe(r"scaled_dot_product_attention")
def attention(draw):
    *batch, queries, depth = draw.shape
    shared = [*batch[:-1], *(draw.choice([1, heads]) for heads in batch[-1:])]
    mask = draw.tensor([queries, 5], draw.choice([torch.bool, draw.dtype]))
    return {
        "key": draw.tensor([*shared, 5, depth]),
        "value": draw.tensor([*shared, 5, 3]),
        "attn_mask": draw.choice([None, mask]),
    }


@recipe(r"(unsafe_)?split(_with_sizes|\.sizes)")
def split_sizes(draw):
    first = draw.randint(0, draw.shape[-1])
    return dict.fromkeys(["split_sizes", "split_size"], (first, draw.shape[-1] - first))


@recipe(r"as_strided|(new_)?empty_(strided|permuted)")
def strided(draw):
    sizes = [min(size, 2) for size in draw.shape[::-1]]
    strides = list(torch.empty(sizes).stride())
    if draw.random() < 0.5:
        sizes, strides = draw.shape, list(torch.empty(draw.shape).stride())
    return {
        "size": sizes,
        "stride": strides,
        "src": draw.tensor(sizes),
        "physical_layout": list(range(draw.rank)),
    }


@recipe(r"prims\.copy_strided")
def copy_strided(draw):
    return {"stride": torch.empty(draw.shape[::-1]).stride()[::-1]}


@recipe(r"isin")
def membership(_):
    return {"assume_unique": False}


@recipe(r"sym_constrain_range")
def whole_size(draw):
    return {"size": draw.randint(0, 3)}


@recipe(r"soft_margin_loss")
def signs(draw):
    return {"target": draw.tensor(draw.shape).sign(), "self": draw.tensor(draw.shape)}


@recipe(r"_reshape_alias")
def reshape_alias(draw):
    return {"size": draw.shape[::-1], "stride": torch.empty(draw.shape[::-1]).stride()}


@recipe(r"_local_scalar_dense|item|_assert_async")
def one_element(draw):
    return {"self": draw.tensor([1] * draw.rank)}


@recipe(r"_weight_norm")
def weight_norm(draw):
    return {
        "g": draw.tensor(draw.shape[:1] + [1] * (draw.rank - 1)),
        "v": draw.tensor(draw.shape),
        "dim": 0,
    }


@recipe(r"_pad_circular|pad\.")
def circular_pad(draw):
    return {"pad": pick(draw, 0, 2, 2 * draw.randint(1, 3))}


@recipe(r"_?fake_quantize")
def fake_quantize(draw):
    shape = draw.shape[:1] if "channel" in draw.op else []
    scale, zero_point = draw.uniform_tensor(shape), draw.below(4, shape).int()
    return {
        "self": draw.tensor(draw.shape),
        "scale": scale,
        "zero_point": zero_point,
        "axis": 0,
        "fake_quant_enabled": draw.below(2, [1]),
        "quant_min": -8,
        "quant_max": 7,
    }


@recipe(r"_trilinear")
def trilinear(draw):
    batch, left, right, outputs = pick(draw, 1, 4, 4)
    return {
        "i1": draw.tensor([batch, left]),
        "i2": draw.tensor([outputs, left, right]),
        "i3": draw.tensor([batch, right]),
        "expand1": [1, 3],
        "expand2": [0],
        "expand3": [1, -2],
        "sumdim": draw.choice([[2, 3], [2], [0, -1]]),
        "unroll_dim": 1,
    }


@recipe(r"gradient\.tensor")
def gradient(draw):
    return {
        "spacing": [draw.uniform_tensor(draw.shape[-1:]).cumsum(0)],
        "dim": -1 if draw.op.endswith("int") else [-1],
    }


@recipe(r"_assert_tensor_metadata")
def metadata(_):
    return {"stride": None}


@recipe(r"complex\.(_to_copy|to)\.")
def complex_cast(draw):
    return {"dtype": draw.choice([torch.complex64, torch.complex128])}


@recipe(r"complex\._fft")
def fourier(draw):
    return {
        "dim": [draw.rank - 1],
        "normalization": draw.randint(0, 2),
        "last_dim_size": 2 * draw.shape[-1] - 1,
    }


@recipe(r"complex\.fft_\w+[2n]\.")
def fourier_axes(draw):
    return {"dim": draw.sample(range(draw.rank), min(draw.rank, 2))}


@recipe(r"(complex\.)?i?stft")
def short_time_fourier(draw):
    shape = [5, 4] if "istft" in draw.op else [20]
    window = {
        "n_fft": 8,
        "hop_length": 2,
        "win_length": 6,
        "window": draw.uniform_tensor([6], draw.dtype),
    }
    return {"self": draw.tensor(draw.shape[:1] + shape), "length": None, **window}


@recipe(r"torchao")
def quantize_blocks(draw):
    blocks = [*draw.shape[:-1], 2]
    return {
        "input": draw.tensor([*draw.shape[:-1], 8]),
        "block_size": [1] * (len(blocks) - 1) + [4],
        "scale": draw.uniform_tensor(blocks),
        "zero_point": draw.below(4, blocks).int(),
        "quant_min": -8,
        "quant_max": 7,
        "scale_dtype": None,
        "zero_point_dtype": None,
        "output_dtype": torch.float32 if "dequantize" in draw.op else torch.int8,
    } | dict.fromkeys(["target_dtype", "input_dtype"], torch.int8)


@recipe(r"quantized_decomposed")
def quantize(draw):
    number = torch.tensor if "tensor2" in draw.op else int
    shape = [*draw.shape[:-1], 4]
    groups = [*shape[:-1], 2 if "group" in draw.op else 1]
    if "channel." in draw.op:
        groups = shape[:1]
    return {
        "input": draw.tensor(shape),
        "scale": 0.05 if draw.op.endswith("default") else torch.tensor(0.05),
        "zero_point": torch.tensor(3),
        "scales": draw.uniform_tensor(groups),
        "zero_points": draw.below(4, groups).int(),
        "axis": 0,
        "group_size": 2,
        "quant_min": number(-128),
        "quant_max": number(127),
        "dtype": torch.int8,
        "output_dtype": torch.float32,
        "out_dtype": None,
    }


@recipe(r"prims\.scalar_tensor")
def primitive_factory(draw):
    return {"dtype": draw.dtype, "device": torch.device("cpu")}
