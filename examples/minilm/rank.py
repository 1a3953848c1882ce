"""Ranks sentences by how close they are to a query, with MiniLM from Hugging Face.

One program serves every batch size and length.
"""

import argparse

import torch
import transformers
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram

import pumice

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MAX_BATCH = 32
MAX_LENGTH = 512
QUERY = "How do I keep bread from going stale?"
SENTENCES = [
    "The train to the coast leaves at noon.",
    "Wrap the loaf in a cloth and store it somewhere cool.",
    "Yeast needs warmth to make dough rise.",
    "Her telescope showed four of Jupiter's moons.",
]


class Embedder(nn.Module):
    """Gives each sentence a unit vector: the mean of its tokens' states."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = transformers.AutoModel.from_pretrained(MODEL)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        states = self.encoder(input_ids=ids, attention_mask=mask).last_hidden_state
        mean = (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return nn.functional.normalize(mean, dim=-1)


def export(embedder: Embedder) -> ExportedProgram:
    sizes = {0: Dim("batch", min=1, max=MAX_BATCH), 1: Dim("length", min=1, max=MAX_LENGTH)}
    example = (torch.zeros(2, 8, dtype=torch.int64), torch.ones(2, 8, dtype=torch.int64))
    return torch.export.export(embedder.eval(), example, dynamic_shapes=(sizes, sizes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query", nargs="?", default=QUERY)
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    parser.add_argument("--precision", choices=["fp32", "fp16"], default="fp32")
    options = parser.parse_args()

    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    exported = export(Embedder())
    program = pumice.lower(exported, target="native", precision=options.precision, require_gpu=True)

    def embed(texts: list[str]) -> Tensor:
        tokens = tokenizer(
            texts, padding=True, truncation=True, max_length=MAX_LENGTH, return_tensors="pt"
        )
        return program(tokens["input_ids"], tokens["attention_mask"])

    starts = range(0, len(options.sentences), MAX_BATCH)
    vectors = torch.cat([embed(options.sentences[at : at + MAX_BATCH]) for at in starts])
    scores = vectors @ embed([options.query])[0]
    print(options.query)
    for index in scores.argsort(descending=True):
        print(f"{scores[index]:6.2f}  {options.sentences[index]}")
    print(f"Device: {program.device}")


if __name__ == "__main__":
    main()
