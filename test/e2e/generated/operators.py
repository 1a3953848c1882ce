"""Which of the registry's operators a graph draws from, and how often."""

import functools
import re

import torch
from sweep.layers import layer_for
from sweep.real_sizes import move_for
from sweep.samples import is_in_pytorch, registry

COMMON = re.compile(
    r"aten\.(softmax|layer_norm|rms_norm|batch_norm|group_norm|sum|mean|amax|cat|stack|to|copy"
    r"|index|index_put|index_copy|gather|scatter_add|cumsum|constant_pad_nd|where|add|mul)[._]"
)
WRITES = re.compile(r"aten\.(copy|fill|zero|masked_fill|index_(put|copy|add|fill)|scatter)\.")
NUMBERS = re.compile(r"aten\.(item|_local_scalar_dense|sym_size|sym_numel|nonzero|masked_select)\.")
# Graphs of real sizes take turns with these, so that their views form long chains.
CHAINED = [r"aten\.reshape\.default", r"aten\.(permute\.default|transpose\.int)"]
BETWEEN_VIEWS = r"aten\.(flip|constant_pad_nd|relu|neg|clone|cat|(pixel|channel)_shuffle)\."
# With a NaN or an infinity, these have one right answer, however they are arranged.
DEFINITE = re.compile(
    r"aten\.((log_)?softmax|logsumexp|sum|mean|a?(max|min)|arg(max|min)|cum(sum|max|min)|cat|stack"
    r"|constant_pad_nd|masked_fill|index|gather|flip|tri[lu]|linear|b?mm|matmul|(max|avg)_pool.d)\."
)
# The sign of a computed NaN is the processor's choice, and so is a NaN or a large float as an
# integer.
INDEFINITE = re.compile(r"aten\.(signbit|copysign|to|view)\.(?!default$)|aten\.signbit|complex\.")
# These check too little to be called at other sizes than they were drawn for.
UNCHECKED = re.compile(
    r"(aten|complex)\.(_(?!_|softmax|log_softmax|to_copy|unsafe_view|upsample|adaptive)"
    r"|.*(unpool|embedding_bag|fractional|lu_solve|lu_unpack|rnn|lstm|gru|native_|_strided))"
    r"|(?!aten|complex)"
)


@functools.cache
def operators():
    return [op for op in registry() if is_in_pytorch(op)]


@functools.cache
def named(pattern):
    return [op for op in operators() if re.match(pattern, op.name)]


@functools.cache
def between_views():
    return [op for op in operators() if move_for(op.name) or re.match(BETWEEN_VIEWS, op.name)]


def is_definite(op):
    if INDEFINITE.match(op.name) or "_strided" in op.name:
        return False
    return op.overload.is_view or torch.Tag.pointwise in op.overload.tags or DEFINITE.match(op.name)


@functools.cache
def operator_groups(is_wild, is_loud):
    """Each group is as likely as the others. The first has them all."""
    usable = operators()
    if is_wild or is_loud:
        usable = [op for op in usable if is_definite(op) or (not is_wild and is_loud_layer(op))]
    groups = [
        usable,
        [op for op in usable if op.overload.is_view],
        [op for op in usable if torch.Tag.pointwise in op.overload.tags],
        [op for op in usable if COMMON.match(op.name)],
        [op for op in usable if layer_for(op.name)],
        [op for op in usable if WRITES.match(op.name)],
        [op for op in usable if NUMBERS.match(op.name) or op.overload.is_view],
    ]
    return [group for group in groups if group]


def is_loud_layer(op):
    return layer_for(op.name) or re.match(r"aten\.((layer|rms|group)_norm|var|std)\.", op.name)


def in_place_form(op):
    packet = getattr(torch.ops.aten, f"{op.overload.overloadpacket.__name__}_", None)
    found = getattr(packet, op.overload._overloadname, None)
    is_plain = found and op.name.startswith("aten.") and torch.Tag.inplace_view not in found.tags
    return found if is_plain else op.overload
