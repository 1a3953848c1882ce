"""Where an ONNX operator's meaning differs from ATen's, or from its own at another opset.

A translation does not depend on the target, so these run on the CPU executor.
"""

import ml_dtypes
import numpy as np
import pytest
from onnx_harness import Fed, check, floats, ints, levels, one_node

f32 = np.float32
LAST = np.iinfo(np.int64).max
IMAGE = Fed(floats(2, 4, 7, 6), free=(0, 2, 3))
BLOCK = Fed(floats(2, 3, 4), free=(0, 2))
SIGNED = Fed(ints(-7, -1, 0, 5, 7))
STEPS = Fed(floats(5, 2, 3), free=(0,))
LENGTHS = Fed(np.int32([5, 2]))
BYTES = Fed(levels(3, 8))


def resize(*scales, opset=19, x=IMAGE, **attributes):
    return one_node("Resize", x, None, f32([1, 1, *scales]), opset=opset, **attributes)


def resize_to(*sizes, **attributes):
    return one_node("Resize", IMAGE, None, None, ints(*sizes), axes=[2, 3], **attributes)


def recurrent(op, gates, *rest, passes=1, **attributes):
    weights = [floats(passes, gates * 4, 3), floats(passes, gates * 4, 4) / 2]
    outputs = 3 if op == "LSTM" else 2
    operands = STEPS, *weights, floats(passes, gates * 8), *rest
    return one_node(op, *operands, hidden_size=4, outputs=outputs, **attributes)


CASES = {
    "softmax_flattens_before_13": one_node("Softmax", BLOCK, opset=11),
    "hardmax_flattens_before_13": one_node("Hardmax", BLOCK, opset=11),
    "softmax_of_one_axis": one_node("LogSoftmax", BLOCK, axis=1),
    "clip_attributes": one_node("Clip", BLOCK, opset=9, min=-0.5, max=0.25),
    "clip_makes_infinities_finite": one_node("Clip", Fed(f32([np.inf, -np.inf, 1]))),
    "clip_with_crossed_bounds": one_node("Clip", BLOCK, f32(1), f32(-1)),
    "div_truncates": one_node("Div", SIGNED, ints(-2)),
    "mod_follows_divisor": one_node("Mod", SIGNED, ints(-3)),
    "fmod_follows_dividend": one_node("Mod", SIGNED, ints(3), fmod=1),
    "cast_wraps": one_node("Cast", Fed(ints(200, -129, 7)), to=3),
    "pow_of_integers": one_node("Pow", SIGNED, f32([3])),
    "hard_sigmoid": one_node("HardSigmoid", BLOCK),
    "slice_attributes": one_node("Slice", BLOCK, opset=9, starts=[1], ends=[-1], axes=[2]),
    "slice_back_to_largest": one_node("Slice", BLOCK, ints(-2), ints(LAST), ints(2), ints(-1)),
    "slice_back_from_before": one_node("Slice", BLOCK, ints(-9), ints(-9), ints(2), ints(-2)),
    "slice_at_given_bounds": one_node(
        "Slice", BLOCK, Fed(ints(9)), Fed(ints(0)), ints(2), ints(-2)
    ),
    "reshape_by_given_sizes": one_node("Reshape", BLOCK, Fed(ints(0, -1, 2))),
    "expand_both_ways": one_node("Expand", Fed(floats(3, 1), free=(0, 1)), Fed(ints(2, 1, 4))),
    "squeeze_with_empty_axes": one_node("Squeeze", Fed(floats(1, 3, 1)), ints()),
    "uneven_split": one_node("Split", Fed(floats(7), free=(0,)), outputs=3, num_outputs=3),
    "negative_pad": one_node("Pad", BLOCK, ints(0, 1, -1, 1, -1, 2), Fed(np.array(2, f32))),
    "reflect_after_crop": one_node("Pad", BLOCK, ints(0, 0, -1, 0, 0, 2), mode="reflect"),
    "depth_to_space": one_node("DepthToSpace", Fed(floats(1, 12, 2, 3)), blocksize=2),
    "space_to_depth": one_node("SpaceToDepth", Fed(floats(1, 3, 4, 6)), blocksize=2),
    "logarithm_without_axes": one_node("ReduceLogSum", Fed(f32([1, 2])), noop_with_empty_axes=1),
    "mean_of_integers": one_node("ReduceMean", Fed(np.int32([[-3, -4], [3, 4]])), ints(1)),
    "top_k_ties": one_node("TopK", Fed(f32([1, 3, 3, 1, 3])), ints(4), outputs=2),
    "scan_along_given_axis": one_node("CumSum", BLOCK, Fed(np.array(-2)), exclusive=1, reverse=1),
    "unique_rows": one_node("Unique", Fed(f32(levels(9, 2, high=2))), axis=0, sorted=0, outputs=4),
    "gather_from_the_end": one_node("Gather", BLOCK, Fed(ints(-1, 0)), axis=2),
    "same_padding": one_node(
        "Conv", IMAGE, floats(6, 2, 4, 3), auto_pad="SAME_LOWER", strides=[2, 2], group=2
    ),
    "uneven_padding": one_node("Conv", IMAGE, floats(3, 4, 3, 3), floats(3), pads=[1, 0, 2, 1]),
    "transposed_uneven": one_node(
        "ConvTranspose", IMAGE, floats(4, 2, 3, 3), floats(2), pads=[1, 0, 2, 1], strides=[2, 3]
    ),
    "transposed_same": one_node(
        "ConvTranspose", IMAGE, floats(4, 2, 3, 4), auto_pad="SAME_UPPER", strides=[2, 2]
    ),
    "max_pool_indices": one_node(
        "MaxPool", IMAGE, outputs=2, kernel_shape=[3, 2], pads=[1, 0, 2, 1], strides=[2, 2]
    ),
    "max_pool_indices_by_column": one_node(
        "MaxPool", IMAGE, outputs=2, kernel_shape=[3, 2], strides=[2, 2], storage_order=1
    ),
    "max_pool_rounds_up": one_node(
        "MaxPool", IMAGE, kernel_shape=[3, 3], pads=[0, 1, 1, 0], strides=[2, 2], ceil_mode=1
    ),
    "average_without_padding": one_node(
        "AveragePool", IMAGE, kernel_shape=[2, 3], auto_pad="SAME_UPPER", strides=[2, 2]
    ),
    "upsample": one_node("Upsample", IMAGE, f32([1, 1, 2, 2]), opset=9, mode="linear"),
    "old_nearest": one_node("Resize", IMAGE, f32([1, 1, 0.6, 1.7]), opset=10),
    "size_in_single_precision": resize(0.7, 0.7, x=Fed(floats(1, 1, 10, 20), free=(2,))),
    "nearest_by_three": resize(3, 3),
    "linear": resize(2, 1.5, mode="linear"),
    "linear_of_nearly_one": resize(1.1, 1.1, mode="linear"),
    "aligned": resize(0.6, 1.7, mode="linear", coordinate_transformation_mode="align_corners"),
    "cubic": resize_to(9, 4, mode="cubic"),
    "to_one": resize_to(1, 3, mode="linear", coordinate_transformation_mode="pytorch_half_pixel"),
    "antialiased": resize_to(3, 9, mode="linear", antialias=1),
    "keeping_aspect": resize_to(5, 9, mode="linear", keep_aspect_ratio_policy="not_larger"),
    "group_norm_per_group": one_node(
        "GroupNormalization", IMAGE, floats(2), floats(2), opset=18, num_groups=2
    ),
    "early_layer_norm": one_node("LayerNormalization", BLOCK, floats(4), floats(4), opset=14),
    "simplified_norm": one_node("SimplifiedLayerNormalization", BLOCK, floats(4), opset=14),
    "lstm": recurrent("LSTM", 4, passes=2, direction="bidirectional"),
    "lstm_backward": recurrent("LSTM", 4, direction="reverse"),
    "lstm_with_lengths": recurrent("LSTM", 4, LENGTHS, passes=2, direction="bidirectional"),
    "lstm_with_peepholes": recurrent("LSTM", 4, None, None, None, floats(1, 12), clip=0.5),
    "gru": recurrent("GRU", 3),
    "gru_as_in_pytorch": recurrent("GRU", 3, linear_before_reset=1),
    "relu_rnn": recurrent("RNN", 1, activations=["Relu"]),
    "quantize_ties": one_node(
        "QuantizeLinear", Fed(f32([0.3, 0.9, 1.5, -99])), f32(0.6), np.int8(1)
    ),
    "dynamic_quantize_zeros": one_node("DynamicQuantizeLinear", Fed(f32([0, 0])), outputs=3),
    "integer_product": one_node("MatMulInteger", BYTES, levels(8, 4), np.uint8(9), levels(4)),
    "blocks_of_nibbles": one_node(
        "DequantizeLinear",
        levels(3, 7, dtype=np.int8, low=-8, high=8).astype(ml_dtypes.int4),
        Fed(floats(3, 2)),
        opset=21,
        block_size=4,
    ),
    "causal_attention_with_past": one_node(
        "Attention",
        *(Fed(floats(2, heads, 3, 8), free=(2,)) for heads in (4, 2, 2)),
        None,
        *[Fed(floats(2, 2, 5, 8), free=(2,))] * 2,
        opset=23,
        outputs=3,
        is_causal=1,
    ),
    "suppression": one_node(
        "NonMaxSuppression",
        Fed(floats(2, 30, 4), free=(1,)),
        Fed(floats(2, 3, 30), free=(2,)),
        Fed(ints(5)),
        Fed(f32([0.1])),
        f32([0.2]),
    ),
    "regions": one_node(
        "RoiAlign",
        IMAGE,
        Fed(f32([[0, 1, 4, 5], [2, 2, 3, 6]])),
        ints(1, 0),
        output_width=2,
        opset=10,
    ),
    "region_maxima": one_node("MaxRoiPool", IMAGE, f32([[1, 0, 1, 4, 5]]), pooled_shape=[2, 3]),
    "by_its_function": one_node("MeanVarianceNormalization", IMAGE),
}


@pytest.mark.parametrize("name", CASES)
def test_operator_matches_onnx_runtime(pumice, name):
    check(pumice, *CASES[name], "--cpu-only")


def test_old_broadcast_aligns_at_its_axis(pumice):
    model, calls = one_node("Add", BLOCK, floats(3), opset=6, broadcast=1, axis=1)
    (pumice.folder / "old.onnx").write_bytes(model.SerializeToString())
    (result,) = pumice.run(pumice.lower("old.onnx", "--cpu-only").program, calls)
    np.testing.assert_array_equal(result["output_0"], BLOCK.array + floats(3)[:, None])
