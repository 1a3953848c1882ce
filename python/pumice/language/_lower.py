"""From a checkpoint to a program."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal, Unpack

import numpy as np

from .._command import UsageError
from .._lower import Options, Source
from .._program import Program
from ._generator import CONTEXT_KEY, STOP_TOKENS_KEY, VOCABULARY_KEY, Sampling, pieces_of

if TYPE_CHECKING:
    from torch.export import ExportedProgram

SHORTEST_CONTEXT = 8


def _loaded(model: Any) -> Any:
    if not isinstance(model, str | os.PathLike):
        return model
    import transformers

    return transformers.AutoModelForCausalLM.from_pretrained(os.fspath(model))


@contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        yield
    finally:
        for module, mode in modes:
            module.training = mode


def _check_request(model: Any, context: int, prompt_length: int, cache: str, gives: str) -> None:
    if not hasattr(model, "config") or getattr(model.config, "is_encoder_decoder", False):
        raise UsageError(
            f"expected a causal model from transformers, or its name, not a {type(model).__name__}"
        )
    longest = getattr(model.config.get_text_config(), "max_position_embeddings", None) or context
    if not SHORTEST_CONTEXT <= context <= longest:
        raise UsageError(
            f"the context must be from {SHORTEST_CONTEXT} to the model's {longest}, not {context}"
        )
    if prompt_length < 2:
        raise UsageError(f"prompt_length must be at least 2, not {prompt_length}")
    if cache not in ("float", "int8"):
        raise UsageError(f"cache is 'float' or 'int8', not {cache!r}")
    if gives not in ("token", "logits"):
        raise UsageError(f"gives is 'token' or 'logits', not {gives!r}")


def export(
    model: Any,
    context: int,
    *,
    prompt_length: int = 512,
    cache: Literal["float", "int8"] = "float",
    gives: Literal["token", "logits"] = "token",
) -> "dict[str, ExportedProgram]":
    """The entry points that `lower` compiles, for `pumice.explain` or `torch.export.save`."""
    import torch
    from torch.export import Dim

    from ._decoder import Decoder, SamplingDecoder, check_cache_is_transparent

    model = _loaded(model)
    _check_request(model, context, prompt_length, cache, gives)
    settings = Sampling().arguments() if gives == "token" else ()
    tensors = [torch.tensor(setting, device=model.device) for setting in settings]
    with torch.no_grad(), _evaluating(model):
        check_cache_is_transparent(model)
        kind = SamplingDecoder if gives == "token" else Decoder
        decoder = kind(model, context, cache == "int8").eval()

        def entry_point(length: int, sizes: Any) -> "ExportedProgram":
            example = (torch.zeros(length, dtype=torch.int64, device=model.device), 3, *tensors)
            shapes = (sizes, Dim.DYNAMIC, *(None for _ in tensors))
            return torch.export.export(decoder, example, dynamic_shapes=shapes)

        length = Dim("length", min=1, max=min(prompt_length, context))
        return {"prompt": entry_point(2, {0: length}), "step": entry_point(1, None)}


def lower(
    model: Any,
    context: int,
    *,
    prompt_length: int = 512,
    cache: Literal["float", "int8"] = "float",
    gives: Literal["token", "logits"] = "token",
    calibration_tokens: Sequence[Sequence[int]] = (),
    **options: Unpack[Options],
) -> Program:
    """Compiles a causal model from `transformers`, or the checkpoint of that name or folder.

    The program's entry points are `prompt`, which reads up to `prompt_length` tokens, and `step`,
    which reads one. They share a cache of `context` tokens. `calibration_tokens` are typical texts.
    The other options are those of `pumice.lower`.
    """
    model = _loaded(model)
    exported = export(model, context, prompt_length=prompt_length, cache=cache, gives=gives)
    stops = getattr(getattr(model, "generation_config", None), "eos_token_id", None)
    stops = [stops] if isinstance(stops, int) else stops or []
    facts = {
        CONTEXT_KEY: str(context),
        STOP_TOKENS_KEY: " ".join(map(str, stops)),
        VOCABULARY_KEY: str(len(model.get_input_embeddings().weight)),
    }
    options["metadata"] = {**(options.get("metadata") or {}), **facts}
    if gives == "token" and options.get("precision") == "fp16":
        options["fp32_modules"] = [*(options.get("fp32_modules") or []), "sampler"]
    if len(calibration_tokens) > 0:
        if options.get("calibration"):
            raise UsageError("give calibration_tokens or calibration, not both")
        settings = Sampling().arguments() if gives == "token" else ()
        options["calibration"] = {
            "prompt": [
                (piece, start, *settings)
                for text in calibration_tokens
                for piece, start in pieces_of(
                    np.asarray(text, np.int64)[:context], 0, prompt_length
                )
            ]
        }
    # The guard that keeps a prompt within the context is meant, so it is no cause for a warning.
    return Source(exported, options).lower(warns=False)
