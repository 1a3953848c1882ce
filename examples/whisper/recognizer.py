"""Whisper as two entry points, which share what was heard and a key-value cache as state."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from torch.export import ExportedProgram

import pumice


class LayerMemory(nn.Module):
    """A decoder layer's keys and values, of the sound and of the text so far."""

    def __init__(self, config: transformers.WhisperConfig) -> None:
        super().__init__()
        heads = config.decoder_attention_heads
        lengths = {"sound": config.max_source_positions, "text": config.max_target_positions}
        for source, length in lengths.items():
            for role in ("keys", "values"):
                zeros = torch.zeros(1, heads, length, config.d_model // heads)
                self.register_buffer(f"{source}_{role}", zeros)


def heads(attention: nn.Module, projection: str, x: Tensor) -> Tensor:
    return getattr(attention, projection)(x).unflatten(2, (attention.num_heads, -1)).transpose(1, 2)


def attend(
    attention: nn.Module, x: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None
) -> Tensor:
    queries = heads(attention, "q_proj", x)
    mixed = nn.functional.scaled_dot_product_attention(queries, keys, values, mask)
    return attention.out_proj(mixed.transpose(1, 2).flatten(2))


class Listen(nn.Module):
    """From samples to each layer's keys and values of the sound."""

    def __init__(
        self, model: nn.Module, memories: nn.Module, features: transformers.WhisperFeatureExtractor
    ) -> None:
        super().__init__()
        self.model, self.memories = model.model, memories
        self.hop = features.hop_length
        self.register_buffer("window", torch.hann_window(features.n_fft))
        self.register_buffer("filters", torch.tensor(features.mel_filters).T.float().contiguous())

    def forward(self, samples: Tensor) -> None:
        size = len(self.window)
        spectrum = torch.stft(samples, size, self.hop, window=self.window, return_complex=True)
        power = torch.view_as_real(spectrum[:, :-1]).square().sum(-1)
        levels = (self.filters @ power).clamp(min=1e-10).log10()
        levels = (levels.maximum(levels.amax() - 8) + 4) / 4
        heard = self.model.encoder(levels[None]).last_hidden_state
        for layer, memory in zip(self.model.decoder.layers, self.memories, strict=True):
            memory.sound_keys.copy_(heads(layer.encoder_attn, "k_proj", heard))
            memory.sound_values.copy_(heads(layer.encoder_attn, "v_proj", heard))


class Step(nn.Module):
    """Reads the token at a position, and gives the likeliest next one."""

    def __init__(self, model: nn.Module, memories: nn.Module) -> None:
        super().__init__()
        self.model, self.head, self.memories = model.model, model.proj_out, memories
        # The second row is for the first token of the text.
        banned = torch.zeros(2, model.config.vocab_size, dtype=torch.bool)
        banned[:, model.generation_config.suppress_tokens or []] = True
        banned[1, model.generation_config.begin_suppress_tokens or []] = True
        self.register_buffer("banned", banned)

    def forward(self, token: Tensor, position: Tensor, begins_text: Tensor) -> Tensor:
        decoder = self.model.decoder
        positions = decoder.embed_positions.weight
        x = (decoder.embed_tokens(token) + positions[position])[None]
        written = (torch.arange(len(positions), device=token.device) <= position)[None]
        for layer, memory in zip(decoder.layers, self.memories, strict=True):
            normed = layer.self_attn_layer_norm(x)
            memory.text_keys.index_copy_(2, position, heads(layer.self_attn, "k_proj", normed))
            memory.text_values.index_copy_(2, position, heads(layer.self_attn, "v_proj", normed))
            x = x + attend(layer.self_attn, normed, memory.text_keys, memory.text_values, written)
            normed = layer.encoder_attn_layer_norm(x)
            x = x + attend(layer.encoder_attn, normed, memory.sound_keys, memory.sound_values)
            x = x + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(x))))
        scores = self.head(decoder.layer_norm(x))[0]
        banned = torch.where(begins_text, self.banned[1], self.banned[0])
        return scores.masked_fill(banned, -torch.inf).argmax(-1)


@torch.no_grad()
def export(
    model: nn.Module, features: transformers.WhisperFeatureExtractor
) -> dict[str, ExportedProgram]:
    memories = nn.ModuleList(LayerMemory(model.config) for _ in range(model.config.decoder_layers))
    listen, step = Listen(model, memories, features).eval(), Step(model, memories).eval()
    first_step = (torch.tensor([0]), torch.tensor([0]), torch.tensor(False))
    return {
        "listen": torch.export.export(listen, (torch.zeros(features.n_samples),)),
        "step": torch.export.export(step, first_step),
    }


def tokens_of(
    program: pumice.Program, samples: np.ndarray, prompt: Sequence[int], capacity: int
) -> Iterator[int]:
    """The likeliest next token, again and again until the cache is full."""
    program["listen"](samples)
    step, tokens = program["step"], list(prompt)
    for position in range(capacity - 1):
        (following,) = step([tokens[position]], [position], position == len(prompt) - 1)
        if position == len(tokens) - 1:
            tokens.append(int(following))
            yield tokens[-1]
