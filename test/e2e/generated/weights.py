"""Weights that quantizing leaves as they are, so that PyTorch's float answer is still right."""

from dataclasses import replace

import torch

from .steps import Ref

# For each operator, its weight and the axis that is summed over.
MATRICES = {
    "aten.linear.default": ("weight", -1),
    "aten.embedding.default": ("weight", -1),
    "aten.matmul.default": ("other", -2),
    **{f"aten.{name}.default": ("mat2", -2) for name in ("mm", "addmm", "bmm")},
}


def matrices_of(graph):
    """By name, each with its axis."""
    found = {}
    for step in graph.steps:
        key, axis = MATRICES.get(step.op, (None, 0))
        ref = step.arguments.get(key)
        weight = graph.weights.get(ref.name) if isinstance(ref, Ref) else None
        is_matrix = weight is not None and weight.dtype == torch.float32 and weight.dim() > 1
        if is_matrix and weight.numel() and weight.isfinite().all():
            found.setdefault(ref.name, axis)
    return found


def on_levels(group, bits):
    """Its scale is a power of two, and it reaches the extreme levels."""
    lowest, highest = (-127, 127) if bits == 8 else (-8, 7)
    scale = (group.abs().amax(-1, keepdim=True).clamp(1e-3) / highest).log2().round().exp2()
    levels = (group / scale).round().clamp(lowest, highest)
    levels[..., 0] = lowest
    levels[..., -1] = highest
    return levels * scale


def exactly_quantizable(graph, bits, group_size):
    weights = dict(graph.weights)
    for name, axis in matrices_of(graph).items():
        groups = weights[name].movedim(axis, -1).split(group_size, -1)
        joined = torch.cat([on_levels(group, bits) for group in groups], -1)
        weights[name] = joined.movedim(-1, axis).contiguous()
    return replace(graph, weights=weights)
