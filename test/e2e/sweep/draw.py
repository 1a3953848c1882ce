"""Guesses an argument from its type and its name. PyTorch throws the bad guesses out."""

import math
import random

import torch

DTYPES = {
    torch.float32: "f32",
    torch.int64: "i64",
    torch.bool: "bool",
    torch.float16: "f16",
    torch.int32: "i32",
    torch.bfloat16: "bf16",
    torch.uint8: "u8",
    torch.float64: "f64",
    torch.int8: "i8",
    torch.int16: "i16",
}
POSITIONS = {"index", "indices", "offsets", "repeats", "sorter", "tensor_indices_or_sections"}
MASKS = {"mask", "condition"}
POSITIVE = {"running_var", "scale", "scales", "std"}
AXES = {"dim", "dims", "dimension", "axis", "axis0", "axis1", "dim0", "dim1", "dim2"}
AXES |= {"start_dim", "end_dim", "source", "destination", "dims_self", "dims_other"}
SIGNED = {"diagonal", "offset", "start", "end", "index", "shifts", "decimals", "pad", "indices"}
FROM_ZERO = {"padding", "output_padding", "storage_offset", "reduction", "mode", "n", "low"}
FROM_ZERO |= {"interpolation_mode", "padding_mode", "padding_idx", "compute_mode", "zero_point"}
REALS = {
    "eps": [1e-5, 0.125],
    "p": [0.0, 0.25, 1.0, 2.0, 3.0, math.inf],
    "ord": [0, 1, 2, 3, -1, 0.5, math.inf, -math.inf],
    "dropout": [0.0],
    "dropout_p": [0.0],
    "correction": [0, 1, 2],
    "spacing": [0.5, 2, -1],
}
TEXTS = {
    "approximate": ["none", "tanh"],
    "indexing": ["ij", "xy"],
    "interpolation": ["linear", "lower", "higher", "midpoint", "nearest"],
    "mapping_type": ["SYMMETRIC", "ASYMMETRIC", "SYMMETRIC_NO_CLIPPING_ERR"],
    "mode": ["constant", "reflect", "replicate", "circular"],
    "norm": ["forward", "backward", "ortho"],
    "ord": ["fro"],
    "padding": ["same", "valid"],
    "reduce": ["sum", "prod", "mean", "amax", "amin", "add", "multiply"],
    "rounding_mode": ["floor", "trunc"],
    "side": ["left", "right"],
}
LEFT_OUT = {"layout", "device", "pin_memory", "memory_format", "generator", "non_blocking"}


def fits(value, kind):
    """A recipe serves several overloads, so one of its entries may be meant for another."""
    if value is None:
        return isinstance(kind, torch.OptionalType)
    if isinstance(value, list | tuple):
        return "List" in str(kind)
    if isinstance(kind, torch.ListType):
        return False
    return isinstance(value, torch.Tensor) == ("Tensor" in str(kind))


class Draw(random.Random):
    """One attempt at the arguments of a call, around a first tensor of `dtype` and `rank`."""

    def __init__(self, op, dtype, rank, seed):
        super().__init__(f"{op} {dtype} {rank} {seed}")
        self.op, self.dtype, self.rank = op, dtype, rank
        self.generator = torch.Generator().manual_seed(self.getrandbits(32))
        sizes = [2, 3, 1, 5, 4, 6] if rank < 4 else [2, 3, 1, 2, 4 if rank < 6 else 1]
        # Equal sizes fit most operators, and unequal ones show axes that were mixed up.
        self.side = self.choice([2, 3, 4][: 3 if rank < 5 else 1]) if self.random() < 0.3 else None
        self.shape = [self.side or self.choice(sizes) for _ in range(rank)]
        self.has_tensor = False
        self.special_share = 0
        self.magnitude = 2
        # Sizes that stand for whatever the call brings.
        self.dynamic_sizes = ()

    def size(self):
        return self.choice(self.shape or [1])

    def tensor(self, shape, dtype=None):
        dtype = dtype or self.dtype
        if dtype == torch.bool:
            return self.uniform_tensor(shape) < 0.5
        if not dtype.is_floating_point:
            values = self.below(9, shape) + self.choice([1, -4 if dtype.is_signed else 0])
            return values.to(dtype)
        # Doubles are several times slower to draw.
        drawn = torch.float64 if math.prod(shape) < 10**5 else torch.float32
        values = torch.randn(shape, generator=self.generator, dtype=drawn)
        values = (values * (self.magnitude if dtype == torch.float32 else 2)).to(dtype)
        if self.special_share and self.random() < 0.5:
            special = torch.tensor([math.inf, -math.inf, math.nan, 0.0, 1.0, -1.0], dtype=dtype)
            is_special = torch.rand(shape, generator=self.generator) < self.special_share
            values = special[self.below(6, shape)].where(is_special, values)
        return values

    def uniform_tensor(self, shape, dtype=torch.float32):
        return (torch.rand(shape, generator=self.generator) * 0.9 + 0.05).to(dtype)

    def below(self, limit, shape):
        return torch.randint(limit, shape, generator=self.generator)

    def related_shape(self):
        shape = self.shape
        return self.choice(
            [shape] * 4
            + [shape[-1:], shape[1:2], shape[:1], shape[1:], shape[:-1], [], [self.size()]]
            + [[self.choice([size, 1]) for size in shape], shape[:-2] + shape[-2:][::-1]]
            + [[self.size(), self.size()], [*shape, self.size()]]
        )

    def named_tensor(self, name):
        shape = self.related_shape() if self.has_tensor else self.shape
        is_first, self.has_tensor = not self.has_tensor, True
        if name in MASKS:
            return self.tensor(shape, torch.bool)
        if name in POSITIONS or (name == "target" and self.random() < 0.3):
            return self.below(min(self.shape or [1]), shape)
        if name in POSITIVE:
            return self.uniform_tensor(shape, self.dtype)
        mixes = not is_first and self.random() < 0.1
        return self.tensor(shape, self.choice(list(DTYPES)) if mixes else None)

    def integer(self, name):
        if name in AXES:
            return self.randrange(-max(self.rank, 1), max(self.rank, 1))
        if name in SIGNED:
            return self.randint(-2, 3)
        if name in FROM_ZERO:
            return self.choice([0, 0, 1, 2])
        return self.choice([1, 1, 2, 3, self.size()])

    def integers(self, name, length):
        if name in AXES:
            count = self.choice([1, 2, self.rank, self.randint(0, self.rank)])
            axes = self.sample(range(self.rank), min(count, self.rank))
            return [axis - self.choice([0, self.rank]) for axis in axes]
        if name == "normalized_shape":
            return self.shape[-self.randint(1, 2) :]
        if name in {"size", "shape", "sizes"} and self.random() < 0.8:
            shuffled = self.sample(self.shape, self.rank)
            return self.choice([self.shape, shuffled, [-1, *shuffled[2:]], [2, *self.shape]])
        length = length or self.choice([1, 2, 3, 4, self.rank, max(self.rank - 2, 1)])
        return [self.integer(name) for _ in range(length)]

    def real(self, name):
        return self.choice(REALS.get(name, [0.25, 0.5, 1.0, 1.5, 2.0]))

    def scalar(self, name):
        if name in REALS:
            return self.real(name)
        wholes = [1, 2, 3, 0, -2 if self.dtype.is_signed else 4]
        return self.choice([*wholes, *wholes, 0.5, 2.5, -1.25, True])

    def value(self, kind, name, length=None):
        if isinstance(kind, torch.OptionalType):
            return (
                None
                if name in LEFT_OUT or self.random() < 0.4
                else self.value(kind.getElementType(), name, length)
            )
        if isinstance(kind, torch.ListType):
            item = kind.getElementType()
            if str(item) in {"int", "SymInt"}:
                return self.integers(name, length)
            return [self.value(item, name) for _ in range(length or self.randint(1, 3))]
        return {
            "Tensor": self.named_tensor,
            "int": self.integer,
            "SymInt": self.integer,
            "float": self.real,
            "number": self.scalar,
            "Device": lambda _: torch.device("cpu"),
            "bool": lambda _: self.random() < 0.5,
            "str": lambda _: self.choice(TEXTS.get(name, ["text"])),
            "ScalarType": lambda _: self.choice([self.dtype, self.choice(list(DTYPES))]),
        }.get(str(kind), lambda _: None)(name)

    def arguments(self, schema, given):
        """`given` where it has an entry, and guesses for the rest."""
        drawn = {}
        for argument in schema.arguments:
            name, is_optional = argument.name, argument.has_default_value()
            if name in given and fits(given[name], argument.real_type):
                drawn[name] = given[name]
                self.has_tensor |= isinstance(given[name], torch.Tensor)
            elif not (is_optional and (name in LEFT_OUT or self.random() < 0.3)):
                drawn[name] = self.value(argument.real_type, name, argument.N)
        return drawn
