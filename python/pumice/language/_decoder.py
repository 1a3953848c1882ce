"""The modules that become a language model's entry points."""

import inspect
from typing import Any

import torch
from torch import Tensor, nn

from .._command import UnsupportedError
from ._cache import KeyValueCache


class Decoder(nn.Module):
    """Reads tokens into the cache from position `start`, and gives the next token's logits."""

    def __init__(self, model: Any, context: int, int8_cache: bool) -> None:
        super().__init__()
        self.model, self.context = model, context
        self.cache = KeyValueCache(model, context, int8_cache)

    def logits(self, tokens: Tensor, start: int) -> Tensor:
        # These become guards, which a program checks before it touches its state.
        torch._check(start >= 0)
        torch._check(start + tokens.shape[0] <= self.context)
        # torch 2.11 loses the device of a tensor that a symbolic integer is added to.
        positions = torch.arange(start, start + tokens.shape[0], device=tokens.device)
        optional = {"position_ids": positions[None], "logits_to_keep": 1}
        taken = inspect.signature(self.model.forward).parameters
        output = self.model(
            tokens[None],
            past_key_values=self.cache.view(start, positions),
            use_cache=True,
            **{name: value for name, value in optional.items() if name in taken},
        )
        logits: Tensor = output.logits[0, -1].float()
        return logits

    def forward(self, tokens: Tensor, start: int) -> Tensor:
        return self.logits(tokens, start)


class Sampler(nn.Module):
    """Applies the temperature, then top-k, then top-p, as `transformers` does, and draws."""

    def forward(self, logits: Tensor, temperature: Tensor, top_k: Tensor, top_p: Tensor) -> Tensor:
        scores, tokens = logits.sort(descending=True, stable=True)
        ranks = torch.arange(len(scores), device=scores.device)
        weights = ((scores - scores[0]) / temperature.clamp(min=1e-10)).exp()
        weights = torch.where((ranks < top_k) | (top_k <= 0), weights, 0)
        sums = weights.cumsum(0)
        is_kept = (sums - weights < top_p * sums[-1]) & (weights > 0) & (temperature > 0)
        # The draw falls in the share of the last token whose share starts at or before it.
        draw = torch.rand((), device=scores.device) * torch.where(is_kept, sums, 0).amax()
        rank = torch.where(is_kept & (sums - weights <= draw), ranks, 0).amax(0, keepdim=True)
        return tokens[rank]


class SamplingDecoder(Decoder):
    """Gives the next token itself."""

    def __init__(self, model: Any, context: int, int8_cache: bool) -> None:
        super().__init__(model, context, int8_cache)
        self.sampler = Sampler()

    def forward(  # type: ignore[override]
        self, tokens: Tensor, start: int, temperature: Tensor, top_k: Tensor, top_p: Tensor
    ) -> Tensor:
        token: Tensor = self.sampler(self.logits(tokens, start), temperature, top_k, top_p)
        return token


def check_cache_is_transparent(model: Any) -> None:
    """A model may find its positions in a way that a cache of fixed length misleads."""
    tokens = torch.arange(1, 6, device=model.device)
    expected = model(tokens[None]).logits[0, -1].float()
    decoder = Decoder(model, context=8, int8_cache=False)
    decoder(tokens[:2], 0)
    decoder(tokens[2:4], 2)
    error = (decoder(tokens[4:], 4) - expected).norm() / expected.norm()
    if not error < (1e-3 if model.dtype.itemsize >= 4 else 0.1):
        raise UnsupportedError(
            f"{type(model).__name__} gives other logits with a cache of fixed length than without "
            "one. Export it with a cache of your own in buffers, and use pumice.lower."
        )
