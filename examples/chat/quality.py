"""Measures what quantized weights cost SmolLM2, as the rise in its perplexity."""

import argparse
import math
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics

import torch
import transformers
from chat import load_model
from torch import Tensor, nn
from write_program import MODEL

import pumice

LENGTH = 256
KINDS = ["fp32", "int8", "int4", "calibrated int4"]


@dataclass
class Quality:
    rise: float
    file_bytes: int


class Loss(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor) -> Tensor:
        logits = self.model(ids, use_cache=False).logits[0, :-1]
        return nn.functional.cross_entropy(logits, ids[0, 1:])


def passages(text: str, count: int) -> list[tuple[Tensor]]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    ids = tokenizer(" ".join(text.split()[: count * LENGTH]), return_tensors="pt")["input_ids"]
    return [(part.clone(),) for part in ids.split(LENGTH, 1)[:count] if part.shape[1] == LENGTH]


@torch.no_grad()
def measure(kinds: Sequence[str], text: str = topics["execmodel"]) -> Iterator[tuple[str, Quality]]:
    """By default the text is a part of Python's reference manual. Calibration reads another."""
    scorer, calls = Loss(load_model()).eval(), passages(text, 2)
    if not calls:
        raise SystemExit(f"the text must have at least {LENGTH} tokens")
    exported = torch.export.export(scorer, calls[0])
    reference = sum(float(scorer(*call)) for call in calls)
    options: dict[str, pumice.Options] = {
        "fp32": {},
        "int8": {"quantize": "int8"},
        "int4": {"quantize": "int4"},
        "calibrated int4": {"quantize": "int4", "calibration": passages(topics["types"], 16)},
    }
    for kind in kinds:
        program = pumice.lower(exported, **(options[kind] | {"target": "native"}))
        loss = sum(float(program(*call)) for call in calls)
        with tempfile.TemporaryDirectory() as folder:
            program.save(path := Path(folder) / "model.pumice")
            yield kind, Quality(math.expm1((loss - reference) / len(calls)), path.stat().st_size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", nargs="?", type=Path, help="a file of text to measure on")
    parser.add_argument("--kind", action="append", choices=KINDS)
    options = parser.parse_args()
    text = options.text.read_text() if options.text else topics["execmodel"]
    for kind, quality in measure(options.kind or KINDS, text):
        print(
            f"{kind}: perplexity {quality.rise:+.1%}, {quality.file_bytes / 1e6:.0f} MB", flush=True
        )


if __name__ == "__main__":
    main()
