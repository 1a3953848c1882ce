"""Classifies an image with ResNet-18, whose weights come from Hugging Face."""

import argparse
from pathlib import Path

import timm
import torch
from PIL import Image
from torch import Tensor, nn

import pumice

MODEL = "timm/resnet18.a1_in1k"
CAT = Path(__file__).with_name("cat.jpg")


def load_model() -> nn.Module:
    return timm.create_model(f"hf_hub:{MODEL}", pretrained=True).eval()


def load_image(model: nn.Module, path: Path) -> Tensor:
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return transform(Image.open(path).convert("RGB"))[None]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", type=Path, default=CAT)
    parser.add_argument("--precision", choices=["fp32", "fp16"], default="fp32")
    options = parser.parse_args()

    model = load_model()
    image = load_image(model, options.image)
    exported = torch.export.export(model, (image,))
    program = pumice.lower(exported, target="native", precision=options.precision, require_gpu=True)
    probabilities = program(image)[0].softmax(-1)

    classes = timm.data.ImageNetInfo()
    for probability, index in zip(*probabilities.topk(5), strict=True):
        print(f"{probability:6.1%}  {classes.index_to_description(int(index))}")
    print(f"Device: {program.device}")


if __name__ == "__main__":
    main()
