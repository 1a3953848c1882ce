"""Draws a box around each object in a picture, with DETR, whose weights come from Hugging Face.

The program takes the picture's bytes at any size, and gives the boxes that remain.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageOps
from torch import Tensor, nn
from torchvision import ops
from transformers import DetrForObjectDetection

import pumice

MODEL = "facebook/detr-resnet-50"
CAT = Path(__file__).parents[1] / "resnet18/cat.jpg"
LARGEST_SIDE = 8192


class Detector(nn.Module):
    def __init__(self, side: int, threshold: float) -> None:
        super().__init__()
        self.side, self.threshold = side, threshold
        self.network = DetrForObjectDetection.from_pretrained(MODEL).eval()
        self.mean = nn.Buffer(torch.tensor([0.485, 0.456, 0.406])[:, None, None])
        self.deviation = nn.Buffer(torch.tensor([0.229, 0.224, 0.225])[:, None, None])

    def forward(self, picture: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From [height, width, 3] bytes to corners as shares of the picture, scores and labels."""
        planes = picture.permute(2, 0, 1)[None]
        resized = F.interpolate(planes, (self.side, self.side), mode="bilinear", antialias=True)
        found = self.network((resized / 255 - self.mean) / self.deviation)
        # The last class is "no object".
        scores, labels = found.logits[0].softmax(-1)[:, :-1].max(-1)
        boxes = ops.box_convert(found.pred_boxes[0], "cxcywh", "xyxy").clamp(0, 1)
        kept = ops.batched_nms(boxes, scores, labels, iou_threshold=0.6)
        kept = kept[scores[kept] > self.threshold]
        return boxes[kept], scores[kept], labels[kept]


def export(detector: Detector) -> torch.export.ExportedProgram:
    side = torch.export.Dim.DYNAMIC(max=LARGEST_SIDE)
    example = torch.zeros(90, 120, 3, dtype=torch.uint8)
    return torch.export.export(detector, (example,), dynamic_shapes=({0: side, 1: side},))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", type=Path, default=CAT)
    parser.add_argument("-o", "--output", type=Path, default=Path("boxes.png"))
    parser.add_argument("--side", type=int, default=800, help="what the network sees, in pixels")
    parser.add_argument("--threshold", type=float, default=0.7, help="the least score to draw")
    parser.add_argument("--precision", choices=["fp32", "fp16"], default="fp32")
    options = parser.parse_args()
    if options.output.resolve() == options.image.resolve():
        parser.error("the output would replace the picture; choose another name")

    image = ImageOps.exif_transpose(Image.open(options.image)).convert("RGB")
    detector = Detector(options.side, options.threshold)
    program = pumice.lower(
        export(detector), target="native", precision=options.precision, require_gpu=True
    )
    boxes, scores, labels = program(torch.from_numpy(np.array(image)))

    pen = ImageDraw.Draw(image)
    for box, score, label in zip(boxes, scores, labels, strict=True):
        corners = (box * torch.tensor(image.size * 2)).round().int().tolist()
        caption = f"{detector.network.config.id2label[int(label)]} {score:.0%}"
        pen.rectangle(corners, outline="lime", width=3)
        pen.text((corners[0] + 5, corners[1] + 5), caption, fill="lime")
        print(f"{caption} at {corners}")
    image.save(options.output)
    print(f"Wrote {options.output}. Device: {program.device}")


if __name__ == "__main__":
    main()
