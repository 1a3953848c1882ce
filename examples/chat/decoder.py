"""A causal language model whose key-value cache is state that stays on the device."""

import torch
import transformers
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram


class LayerCache(nn.Module):
    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("keys", torch.zeros(shape), persistent=False)
        self.register_buffer("values", torch.zeros(shape), persistent=False)


class Decoder(nn.Module):
    """Reads tokens into the cache from position `start`, and gives the next token's logits.

    Entries past the tokens are masked, so `start=0` begins a new text.
    """

    def __init__(self, model: nn.Module, capacity: int) -> None:
        super().__init__()
        config = model.config
        shape = (1, config.num_key_value_heads, capacity, config.head_dim)
        self.model = model
        self.capacity = capacity
        self.caches = nn.ModuleList(LayerCache(shape) for _ in range(config.num_hidden_layers))

    def forward(self, ids: Tensor, start: Tensor) -> Tensor:
        cache = transformers.StaticCache(self.model.config, max_cache_len=self.capacity)
        for layer, held in zip(cache.layers, self.caches, strict=True):
            layer.keys, layer.values = held.keys, held.values
            layer.cumulative_length = start.clone()
            layer.device, layer.is_initialized = ids.device, True
        return self.model(ids, past_key_values=cache, use_cache=True, logits_to_keep=1).logits[0, 0]

    def export(self) -> ExportedProgram:
        """One program for a whole prompt and for single tokens."""
        example = (torch.zeros(1, 8, dtype=torch.int64), torch.tensor(0))
        sizes = ({1: Dim("length", min=1, max=self.capacity)}, None)
        with torch.no_grad():
            return torch.export.export(self.eval(), example, dynamic_shapes=sizes)
