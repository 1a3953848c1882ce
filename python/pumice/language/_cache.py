"""A key-value cache in buffers, which a program keeps as state."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import cache_utils

from .._command import UnsupportedError

LARGEST_LEVEL = 127


class Entries(nn.Module):
    """One layer's keys or values, as [1, heads, context, features]."""

    entries: Tensor
    scales: Tensor | None

    def __init__(self, example: Tensor, context: int, as_int8: bool) -> None:
        super().__init__()
        shape = (*example.shape[:-2], context)
        dtype = torch.int8 if as_int8 else example.dtype
        entries = example.new_zeros(*shape, example.shape[-1], dtype=dtype)
        scales = example.new_zeros(*shape, 1, dtype=torch.float32) if as_int8 else None
        self.register_buffer("entries", entries)
        self.register_buffer("scales", scales)

    def forward(self, positions: Tensor, new: Tensor) -> Tensor:
        """Writes the new entries, and gives all of them."""
        if self.scales is None:
            return self.entries.index_copy_(-2, positions, new)
        scales = new.float().abs().amax(-1, keepdim=True) / LARGEST_LEVEL
        levels = new.float() / torch.where(scales > 0, scales, 1)
        levels = levels.round().clamp(-LARGEST_LEVEL, LARGEST_LEVEL)
        self.entries.index_copy_(-2, positions, levels.to(torch.int8))
        self.scales.index_copy_(-2, positions, scales)
        return (self.entries * self.scales).to(new.dtype)


class LayerView(cache_utils.CacheLayerMixin):
    """What `transformers` sees of one layer's entries during a call.

    It shows the whole context, and the model's own mask hides what is not yet written or lies
    outside a sliding window. So any earlier position can be returned to.
    """

    is_compileable = True
    is_sliding = False

    def __init__(self, layer: Any, start: int, positions: Tensor) -> None:
        super().__init__()
        self._layer, self._length, self._positions = layer, start, positions
        self.is_initialized = True

    def lazy_initialization(self, key_states: Tensor, value_states: Tensor) -> None:
        pass

    def update(
        self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        self._length += key_states.shape[-2]
        self.keys = keys = self._layer[0](self._positions, key_states)
        self.values = values = self._layer[1](self._positions, value_states)
        return keys, values

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        return self.get_max_length(), 0

    def get_seq_length(self) -> int:
        return self._length

    def get_max_length(self) -> int:
        return int(self._layer[0].entries.shape[-2])


class KeyValueCache(nn.ModuleList):
    """Takes its shapes from what the model caches of one token, so it knows no architecture."""

    def __init__(self, model: Any, context: int, as_int8: bool) -> None:
        output = model(torch.zeros(1, 1, dtype=torch.int64, device=model.device), use_cache=True)
        layers = getattr(getattr(output, "past_key_values", None), "layers", None) or [None]
        plain = cache_utils.DynamicLayer, cache_utils.DynamicSlidingWindowLayer
        if any(type(layer) not in plain or layer.keys is None for layer in layers):
            raise UnsupportedError(
                f"{type(model).__name__} keeps something other than keys and values between "
                "tokens. Export it with that state in buffers, and use pumice.lower."
            )
        super().__init__(
            nn.ModuleList(Entries(part, context, as_int8) for part in (layer.keys, layer.values))
            for layer in layers
        )

    def view(self, start: int, positions: Tensor) -> cache_utils.Cache:
        return cache_utils.Cache(layers=[LayerView(layer, start, positions) for layer in self])
