"""Reads handwritten digits: lowers the bundled model with the `pumice` command, and runs it."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
SHADES = " .:-=+*#%"
SHOWN = 8
TOLERANCE = 1e-4


def pumice(*arguments: str | Path) -> str:
    done = subprocess.run(["pumice", *arguments], stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        sys.exit(done.returncode)
    return done.stdout


def show(images: np.ndarray, probabilities: np.ndarray) -> None:
    for rows in images.swapaxes(0, 1):
        print("  ".join("".join(SHADES[pixel // 2] for pixel in row) for row in rows))
    print("  ".join(f"{row.argmax()} ({row.max():.0%})".center(8) for row in probabilities))


def main() -> int:
    device = json.loads(pumice("devices", "--json"))["name"]
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "digits.pumice"
        pumice("lower", HERE / "digits.pt2", "-o", program, "--target", "native", "--require-gpu")
        pumice("run", program, HERE / "images.npz", "-o", folder)
        probabilities = np.load(Path(folder) / "images.npz")["output_0"]

    answers = np.load(HERE / "answers.npz")
    right = np.count_nonzero(probabilities.argmax(-1) == answers["labels"])
    difference = np.abs(probabilities - answers["pytorch"]).max()
    show(np.load(HERE / "images.npz")["images"][:SHOWN], probabilities[:SHOWN])
    print(f"\nDevice: {device}")
    print(f"Read {right} of {len(probabilities)} held-out digits correctly.")
    print(f"The largest difference from PyTorch's probabilities is {difference:.1e}.")
    return 0 if difference < TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
