"""The operators of ONNX Runtime's own domain."""

import ml_dtypes
import numpy as np
import pytest
from onnx_harness import Fed, check, floats, ints, levels, one_node, save

f32 = np.float32
TOKENS = Fed(floats(2, 3, 32), free=(0, 1))
OTHERS = Fed(floats(2, 5, 32), free=(0, 1))
ANGLES = np.cos(floats(12, 8)), np.sin(floats(12, 8))
PADDING = Fed(np.int32([[1, 1, 1], [1, 1, 0]]), free=(0, 1))
BYTES = Fed(levels(1, 3, 4, 4)), f32(0.02), np.uint8(120)
REQUANTIZED = f32(0.0313), np.uint8(100)


def node(op, *operands, **attributes):
    return one_node(f"com.microsoft.{op}", *operands, **attributes)


def blocks(*rest, bits=4, depth=40, width=6):
    count = -(-depth // 16)
    operands = Fed(floats(2, depth)), levels(width, count, 2 * bits), floats(width * count), *rest
    return node("MatMulNBits", *operands, K=depth, N=width, bits=bits, block_size=16)


def grouped(count, past, total, *rest, packed=False, **attributes):
    """A batch of one, with 4 heads of 16 features that share 2 keys."""
    widths = [128] if packed else [64, 32, 32]
    fresh = [Fed(floats(1, count, width) + n, free=(1,)) for n, width in enumerate(widths)]
    caches = [Fed(floats(1, 2, past, 16) * factor, free=(2,)) for factor in (1, 2)]
    lengths = Fed(np.int32([total - 1])), Fed(np.array(total, np.int32))
    operands = *fresh, *[None] * (3 - len(fresh)), *caches, *lengths, *rest
    return node(
        "GroupQueryAttention", *operands, outputs=3, num_heads=4, kv_num_heads=2, **attributes
    )


def projecting(*rest, **attributes):
    return node(
        "Attention", TOKENS, floats(32, 96) / 4, floats(96), *rest, num_heads=4, **attributes
    )


CASES = {
    "gelu": node("Gelu", TOKENS),
    "bias_gelu": node("BiasGelu", TOKENS, floats(32)),
    "fast_gelu": node("FastGelu", TOKENS, floats(32)),
    "quick_gelu": node("QuickGelu", TOKENS),
    "skip_norm": node(
        "SkipLayerNormalization", TOKENS, TOKENS, *floats(3, 32), outputs=["y", "", "", "sum"]
    ),
    "skip_rms_norm": node("SkipSimplifiedLayerNormalization", TOKENS, TOKENS, *floats(2, 32)),
    "embeddings": node(
        "EmbedLayerNormalization",
        PADDING,
        PADDING,
        *(floats(rows, 8) for rows in (2, 5, 3)),
        *floats(2, 8),
        PADDING,
        outputs=2,
    ),
    "fused_product": node("FusedMatMul", TOKENS, OTHERS, transB=1, alpha=0.5),
    "fused_gemm": node("FusedGemm", Fed(floats(2, 3)), floats(3, 4), floats(4), activation="Relu"),
    "fused_convolution": node(
        "FusedConv", TOKENS, floats(4, 3, 2), activation="Clip", activation_params=[0.0, 1.0]
    ),
    "nibbles": blocks(),
    "nibbles_with_zeros": blocks(levels(6, 2), None, floats(6)),
    "nibbles_with_real_zeros": blocks(floats(18)),
    "nibbles_in_groups": blocks(None, levels(48, dtype=np.int32, high=3), depth=48),
    "bytes": blocks(bits=8),
    "gather_bytes": node(
        "GatherBlockQuantized", levels(5, 16), Fed(ints(4, 0)), floats(5, 2), block_size=16
    ),
    "gather_nibbles": node(
        "GatherBlockQuantized",
        levels(5, 32, high=16).astype(ml_dtypes.uint4),
        Fed(ints(4, 0)),
        floats(5, 2),
        block_size=16,
    ),
    "scaled_product": node(
        "MatMulIntegerToFloat", BYTES[0], levels(4, 5), BYTES[1], floats(5), BYTES[2], levels(5)
    ),
    "dynamic_product": node("DynamicQuantizeMatMul", TOKENS, levels(32, 5), floats(5), levels(5)),
    "quantized_sum": node("QLinearAdd", *BYTES, *BYTES, *REQUANTIZED),
    "quantized_sigmoid": node("QLinearSigmoid", *BYTES, *REQUANTIZED),
    "quantized_mean": node("QLinearGlobalAveragePool", *BYTES, *REQUANTIZED),
    "quantized_join": node("QLinearConcat", *REQUANTIZED, *BYTES, *BYTES, axis=1),
    "rotary_from_offset": node("RotaryEmbedding", TOKENS, Fed(ints(4)), *ANGLES),
    "rotary_in_part": node(
        "RotaryEmbedding",
        TOKENS,
        Fed(levels(2, 3, dtype=np.int64, high=12)),
        *ANGLES,
        interleaved=1,
        num_heads=1,
        rotary_embedding_dim=16,
    ),
    "attention_with_padding": projecting(PADDING),
    "attention_with_lengths": projecting(Fed(np.int32([3, 1]))),
    "attention_with_past": projecting(
        None, Fed(floats(2, 2, 4, 2, 8)), unidirectional=1, outputs=2
    ),
    "heads": node("MultiHeadAttention", TOKENS, OTHERS, OTHERS, floats(96), num_heads=4),
    "causal_heads": node(
        "MultiHeadAttention", *[TOKENS] * 3, None, PADDING, num_heads=4, unidirectional=1
    ),
    "heads_with_past": node(
        "MultiHeadAttention",
        *[TOKENS] * 3,
        None,
        None,
        Fed(floats(1, 4, 3, 5)),
        *[Fed(floats(2, 4, 2, 8))] * 2,
        num_heads=4,
        outputs=3,
    ),
    "grouped_prompt": grouped(3, 0, 3),
    "grouped_step": grouped(1, 4, 5, *ANGLES, do_rotary=1),
    "grouped_in_longer_cache": grouped(2, 9, 6, packed=True, softcap=2.0),
    "grouped_in_window": grouped(3, 4, 7, local_window_size=2),
}


@pytest.mark.parametrize("name", CASES)
def test_operator_matches_onnx_runtime(pumice, name):
    check(pumice, *CASES[name], "--cpu-only")


def test_nibbles_stay_packed(pumice):
    lowered = check(pumice, *blocks(depth=1024, width=512), "--require-gpu")
    assert lowered.program.stat().st_size < 1024 * 512
    assert lowered.report["dispatches"] <= 2


def test_an_attribute_that_is_not_handled_is_refused(pumice):
    model, _ = node("Gelu", TOKENS, sharpness=2)
    assert "sharpness" in pumice("lower", save(pumice, model), status=3).stderr
