"""Serves two LoRA adapters of MiniLM from one program, and compares each with PyTorch.

The adapters are trained here, for a few steps: one groups sentences by topic, and one by mood.
"""

import argparse
import tempfile
import time
from pathlib import Path

import safetensors.torch
import torch
import transformers
from torch import Tensor, nn
from torch.export import Dim

import pumice

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
RANK = 8
STEPS = 12
SENTENCES = [
    "The soup was wonderful.",
    "The soup was dreadful.",
    "Our flight was a delight.",
    "Our flight was a misery.",
]
GROUPS = {"topic": [0, 0, 1, 1], "mood": [0, 1, 0, 1]}


class Adapted(nn.Module):
    """A linear layer with a change of low rank, which starts as none."""

    def __init__(self, base: nn.Linear) -> None:
        super().__init__()
        self.base = base
        self.lora_a = nn.Linear(base.in_features, RANK, bias=False)
        self.lora_b = nn.Linear(RANK, base.out_features, bias=False)
        nn.init.zeros_(self.lora_b.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.base(x) + self.lora_b(self.lora_a(x))


class Embedder(nn.Module):
    def __init__(self, encoder: transformers.BertModel) -> None:
        super().__init__()
        self.encoder = encoder.requires_grad_(False)
        for module in list(encoder.modules()):
            if hasattr(module, "query"):
                module.query, module.value = Adapted(module.query), Adapted(module.value)

    def adapter(self) -> dict[str, Tensor]:
        return {name: weight for name, weight in self.named_parameters() if "lora_" in name}

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        states = self.encoder(input_ids=ids, attention_mask=mask).last_hidden_state
        return nn.functional.normalize((states * mask[..., None]).sum(1), dim=-1)


def train(model: Embedder, call: tuple[Tensor, Tensor], groups: list[int], path: Path) -> None:
    for name, weight in model.adapter().items():
        nn.init.normal_(weight, std=0.02 if "lora_a" in name else 0)
    alike = (torch.tensor(groups)[:, None] == torch.tensor(groups)).float()
    optimizer = torch.optim.Adam(model.adapter().values(), lr=5e-3)
    for _ in range(STEPS):
        optimizer.zero_grad()
        vectors = model(*call)
        nn.functional.mse_loss(vectors @ vectors.T, alike).backward()
        optimizer.step()
    safetensors.torch.save_file(model.adapter(), path)


def serve(model: Embedder, call: tuple[Tensor, Tensor], folder: Path, precision: str) -> None:
    sizes = {0: Dim("batch", min=1, max=32), 1: Dim("length", min=1, max=128)}
    exported = torch.export.export(model, call, dynamic_shapes=(sizes, sizes))
    pumice.lower(
        exported,
        target="native",
        precision="fp16" if precision == "fp16" else "fp32",
        replaceable=["*.lora_*"],
    ).save(folder / "minilm.pumice")
    for name, groups in GROUPS.items():
        train(model, call, groups, folder / f"{name}.safetensors")

    start = time.perf_counter()
    program = pumice.load(folder / "minilm.pumice")
    print(f"Loaded on {program.device} in {(time.perf_counter() - start) * 1e3:.0f} ms")
    for name in GROUPS:
        start = time.perf_counter()
        program.set_weights(folder / f"{name}.safetensors")
        milliseconds = (time.perf_counter() - start) * 1e3
        vectors = program(*call)

        adapter = safetensors.torch.load_file(folder / f"{name}.safetensors")
        model.load_state_dict(adapter, strict=False)
        error = (vectors - model(*call)).abs().max() / vectors.abs().max()
        nearest = SENTENCES[1 + int((vectors[1:] @ vectors[0]).argmax())]
        print(f"{name}: set in {milliseconds:.1f} ms, and off PyTorch by {error:.1e}")
        print(f"  nearest to {SENTENCES[0]!r} is {nearest!r}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precision", choices=["fp32", "fp16"], default="fp32")
    options = parser.parse_args()
    torch.manual_seed(0)
    tokens = transformers.AutoTokenizer.from_pretrained(MODEL)(
        SENTENCES, padding=True, return_tensors="pt"
    )
    model = Embedder(transformers.AutoModel.from_pretrained(MODEL)).eval()
    with tempfile.TemporaryDirectory() as folder:
        serve(
            model, (tokens["input_ids"], tokens["attention_mask"]), Path(folder), options.precision
        )


if __name__ == "__main__":
    main()
