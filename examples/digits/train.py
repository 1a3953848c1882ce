"""Trains the demo's model, and writes it and some held-out images beside this script.

The data is "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak, from the UCI
Machine Learning Repository, in the copy that scikit-learn ships: `pip install scikit-learn`.
"""

import re
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

HERE = Path(__file__).resolve().parent
HELD_OUT = 360
EPOCHS = 30
BATCH = 64


def block(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]


class DigitReader(nn.Module):
    """Takes 8x8 images of values from 0 to 16, and gives the probability of each digit."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(*block(1, 16), *block(16, 32), nn.MaxPool2d(2))
        self.classifier = nn.Sequential(nn.Flatten(), nn.Dropout(0.3), nn.Linear(32 * 4 * 4, 10))

    def scores(self, images: Tensor) -> Tensor:
        return self.classifier(self.features(images[:, None] / 16))

    def forward(self, images: Tensor) -> Tensor:
        return self.scores(images).softmax(-1)


def train(model: DigitReader, images: Tensor, labels: Tensor) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model.scores(images[batch]), labels[batch]).backward()
            optimizer.step()


def save(model: DigitReader, example: Tensor) -> None:
    batch = torch.export.Dim("batch", min=1, max=1024)
    program = torch.export.export(model, (example.clone(),), dynamic_shapes=({0: batch},))
    # The archive is published, so its source lines keep their file names but not their folders.
    for node in program.graph.nodes:
        if trace := node.meta.get("stack_trace"):
            node.meta["stack_trace"] = re.sub(r'File "[^"]*/', 'File "', trace)
    torch.export.save(program, HERE / "digits.pt2")


def main() -> None:
    torch.manual_seed(0)
    digits = load_digits()
    images, labels = torch.tensor(digits.images, dtype=torch.uint8), torch.tensor(digits.target)
    model = DigitReader()
    train(model, images[:-HELD_OUT], labels[:-HELD_OUT])

    images, labels = images[-HELD_OUT:], labels[-HELD_OUT:]
    save(model.eval(), images[:2])
    with torch.no_grad():
        probabilities = model(images)
    np.savez_compressed(HERE / "images.npz", images=images.numpy())
    np.savez_compressed(HERE / "answers.npz", labels=labels.numpy(), pytorch=probabilities.numpy())
    print(f"{(probabilities.argmax(-1) == labels).sum()} of {HELD_OUT} held-out images are right")


if __name__ == "__main__":
    main()
