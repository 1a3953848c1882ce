"""Runs unedited Hugging Face models wholly on the GPU, and prints how far each is from PyTorch."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image
from torch import Tensor, nn
from torch.export import Dim
from torch.utils import _pytree as pytree
from torchvision.transforms import v2

import pumice

CAT = Path(__file__).resolve().parents[1] / "resnet18" / "cat.jpg"
SAMPLE_RATE = 16_000
TOLERANCE = 1e-4


@dataclass
class Trial:
    module: nn.Module
    example: dict[str, Any]
    """The arguments that it is exported with."""
    call: dict[str, Any]
    """The arguments that it is checked with."""
    dynamic: dict[str, dict[int, Any]] = field(default_factory=dict)


def photo(height: int, width: int) -> Tensor:
    image = v2.functional.to_image(Image.open(CAT))
    return v2.functional.resize(image, [height, width])[None] / 127.5 - 1


def warble(seconds: float) -> Tensor:
    time = torch.arange(int(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    return (torch.sin(1500 * time + 90 * torch.sin(9 * time)) + torch.randn(len(time)) / 9)[None]


def vision(kind: str, height: int, width: int) -> Callable[[str], Trial]:
    def build(name: str) -> Trial:
        image = photo(height, width)
        module = getattr(transformers, kind).from_pretrained(name)
        return Trial(module, {"pixel_values": torch.zeros_like(image)}, {"pixel_values": image})

    return build


def t5(name: str) -> Trial:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    def arguments(source: str, target: str) -> dict[str, Any]:
        ids = [tokenizer(text, return_tensors="pt")["input_ids"] for text in (source, target)]
        return {"input_ids": ids[0], "decoder_input_ids": ids[1], "use_cache": False}

    return Trial(
        transformers.T5ForConditionalGeneration.from_pretrained(name),
        arguments("translate English to German: Good morning.", "<pad> Guten"),
        arguments(
            "translate English to German: The stone floats because it is full of air.",
            "<pad> Der Stein schwimmt, weil er voller",
        ),
        {key: {1: Dim.DYNAMIC(max=512)} for key in ("input_ids", "decoder_input_ids")},
    )


def whisper_encoder(name: str) -> Trial:
    extract = transformers.AutoFeatureExtractor.from_pretrained(name)
    features = extract(warble(5)[0].numpy(), sampling_rate=SAMPLE_RATE, return_tensors="pt")
    encoder = transformers.WhisperModel.from_pretrained(name).encoder
    return Trial(encoder, {"input_features": torch.zeros(1, 80, 3000)}, dict(features))


def whisper_decoder(name: str) -> Trial:
    encoding = whisper_encoder(name)
    rest = {"encoder_hidden_states": encoding.module(**encoding.call)[0], "use_cache": False}
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    ids = tokenizer(" The stone floats on water.", return_tensors="pt")["input_ids"]
    return Trial(
        transformers.WhisperModel.from_pretrained(name).decoder,
        {"input_ids": ids[:, :4].clone(), **rest},
        {"input_ids": ids, **rest},
        {"input_ids": {1: Dim.DYNAMIC(max=448)}},
    )


def wav2vec2(name: str) -> Trial:
    return Trial(
        transformers.Wav2Vec2ForCTC.from_pretrained(name),
        {"input_values": warble(1)},
        {"input_values": warble(2.3)},
        {"input_values": {1: Dim.DYNAMIC(min=800, max=30 * SAMPLE_RATE)}},
    )


MODELS: dict[str, Callable[[str], Trial]] = {
    "google/vit-base-patch16-224": vision("ViTForImageClassification", 224, 224),
    "facebook/dinov2-small": vision("Dinov2Model", 224, 322),
    "google-t5/t5-small": t5,
    "openai/whisper-tiny encoder": whisper_encoder,
    "openai/whisper-tiny decoder": whisper_decoder,
    "facebook/wav2vec2-base-960h": wav2vec2,
    "facebook/detr-resnet-50": vision("DetrForObjectDetection", 320, 480),
}


def lower(trial: Trial) -> pumice.Program:
    """Through a file, so that nothing is decomposed on the way."""
    shapes = {key: trial.dynamic.get(key) for key in trial.example}
    exported = torch.export.export(trial.module.eval(), (), trial.example, dynamic_shapes=shapes)
    with tempfile.TemporaryDirectory() as folder:
        torch.export.save(exported, archive := Path(folder) / "model.pt2")
        return pumice.lower(archive, target="native", require_gpu=True)


def largest_error(program: pumice.Program, trial: Trial) -> float:
    """Over all outputs, as a share of each one's largest magnitude."""
    actual, expected = (pytree.tree_leaves(run(**trial.call)) for run in (program, trial.module))
    pairs = zip(actual, expected, strict=True)
    return float(torch.stack([(a - b).abs().max() / b.abs().max() for a, b in pairs]).max())


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", default="", help="only models whose names contain this")
    part = parser.parse_args().part
    labels = [label for label in MODELS if part in label]
    if not labels:
        parser.error(f"no model's name contains {part!r}; there are {', '.join(MODELS)}")

    transformers.logging.disable_progress_bar()
    print("| Model | Nodes | Partitions | Dispatches | Error |\n|---|--:|--:|--:|--:|")
    errors = []
    for label in labels:
        torch.manual_seed(0)
        trial = MODELS[label](label.split()[0])
        program = lower(trial)
        errors.append(largest_error(program, trial))
        report = program.report or {}
        counts = f"{len(report['nodes'])} | {len(report['partitions'])} | {report['dispatches']}"
        print(f"| {label} | {counts} | {errors[-1]:.1e} |", flush=True)
    print(f"\nDevice: {program.device}")
    if not all(error <= TOLERANCE for error in errors):
        sys.exit(f"An error is above {TOLERANCE}.")


if __name__ == "__main__":
    main()
