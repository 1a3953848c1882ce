"""Measures how far the compiled SmolLM2 is from PyTorch's, with and without quantized weights."""

import itertools
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch
import transformers
from chat import CAPACITY, MODEL, QUESTION, generate, load_model, prompt_tokens, sensitive_modules
from decoder import Decoder
from torch import Tensor, nn

import pumice

PASSAGE = Path(__file__).with_name("gettysburg.txt")
GREEDY_TOKENS = 64


@dataclass
class Quality:
    perplexity: float
    file_bytes: int


class Perplexity(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor) -> Tensor:
        logits = self.model(ids, use_cache=False).logits[0, :-1]
        return nn.functional.cross_entropy(logits, ids[0, 1:]).exp()


@torch.no_grad()
def greedy_tokens(model: nn.Module) -> tuple[list[int], list[int]]:
    """Pumice's answer and PyTorch's. Neither stops at the end of the answer."""
    prompt = prompt_tokens(transformers.AutoTokenizer.from_pretrained(MODEL), QUESTION)
    program = pumice.lower(Decoder(model, CAPACITY).export(), target="native", require_gpu=True)
    ids = torch.tensor([prompt])
    # Without a mask, `generate` would take the prompt's end-of-turn tokens for padding.
    expected = model.generate(
        ids,
        attention_mask=torch.ones_like(ids),
        do_sample=False,
        max_new_tokens=GREEDY_TOKENS,
        eos_token_id=None,
    )
    actual = itertools.islice(generate(program, prompt), GREEDY_TOKENS)
    return list(actual), expected[0, len(prompt) :].tolist()


@torch.no_grad()
def qualities(model: nn.Module) -> tuple[float, dict[str, Quality]]:
    """PyTorch's perplexity on the passage, and that of each kind of program."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    ids = tokenizer(PASSAGE.read_text().strip(), return_tensors="pt")["input_ids"]
    scorer = Perplexity(model).eval()
    exported = torch.export.export(scorer, (ids,))

    def measure(quantize: Literal["int8", "int4"] | None, int8_modules: list[str]) -> Quality:
        program = pumice.lower(
            exported,
            target="native",
            quantize=quantize,
            int8_modules=int8_modules,
            require_gpu=True,
        )
        with tempfile.TemporaryDirectory() as folder:
            program.save(path := Path(folder) / "model.pumice")
            return Quality(float(program(ids)), path.stat().st_size)

    return float(scorer(ids)), {
        "fp32": measure(None, []),
        "int8": measure("int8", []),
        "int4": measure("int4", []),
        "int4 and int8": measure("int4", sensitive_modules(scorer)),
    }


def main() -> None:
    model = load_model()
    actual, expected = greedy_tokens(model)
    same = sum(ours == theirs for ours, theirs in zip(actual, expected, strict=True))
    print(f"{same} of {GREEDY_TOKENS} greedy tokens are PyTorch's.", flush=True)
    reference, measured = qualities(model)
    print(f"PyTorch: perplexity {reference:.3f}")
    for kind, quality in measured.items():
        size = quality.file_bytes / measured["fp32"].file_bytes
        print(
            f"{kind}: perplexity {quality.perplexity:.3f} "
            f"({quality.perplexity / reference - 1:+.1%}), "
            f"{quality.file_bytes / 1e6:.0f} MB ({size:.2f} of fp32)"
        )


if __name__ == "__main__":
    main()
