"""Quantizes ResNet-18 to int8 with PyTorch's PT2E flow, and compares Pumice with PyTorch on it.

It needs torchao: pip install torchao
"""

import argparse
import tempfile
from pathlib import Path

import torch
from classify import CAT, load_image, load_model
from torch import Tensor, fx, nn
from torchao.quantization import pt2e
from torchao.quantization.pt2e import quantize_pt2e, quantizer
from torchvision.transforms import v2

import pumice

aten = torch.ops.aten
WEIGHTED = (aten.conv2d.default, aten.linear.default)
ADDITIONS = (aten.add.Tensor, aten.add_.Tensor)
RELUS = (aten.relu.default, aten.relu_.default)
CALIBRATION_CROPS = 16

ACTIVATIONS = quantizer.QuantizationSpec(
    torch.int8, pt2e.MinMaxObserver, -128, 127, torch.per_tensor_affine
)
WEIGHTS = quantizer.QuantizationSpec(
    torch.int8, pt2e.PerChannelMinMaxObserver, -127, 127, torch.per_channel_symmetric, ch_axis=0
)


class Int8Quantizer(quantizer.Quantizer):
    """Asks for int8 around each convolution, linear layer and addition, after any ReLU."""

    def annotate(self, model: fx.GraphModule) -> fx.GraphModule:
        for node in model.graph.nodes:
            if node.target not in WEIGHTED + ADDITIONS:
                continue
            first, second = node.args[:2]
            quantizer.annotate_input_qspec_map(node, first, ACTIVATIONS)
            spec = WEIGHTS if node.target in WEIGHTED else ACTIVATIONS
            quantizer.annotate_input_qspec_map(node, second, spec)
            user = next(iter(node.users))
            if user.op != "output":
                quantizer.annotate_output_qspec(user if user.target in RELUS else node, ACTIVATIONS)
        return model

    def validate(self, model: fx.GraphModule) -> None:
        """Pumice runs whatever is annotated."""


@torch.no_grad()
def quantize(model: nn.Module, images: list[Tensor]) -> nn.Module:
    """Calibrates on random crops of `images`."""
    traced = torch.export.export(model, (images[0],)).module()
    observed = quantize_pt2e.prepare_pt2e(traced, Int8Quantizer())
    crop = v2.RandomResizedCrop(images[0].shape[2:], scale=(0.3, 1))
    torch.manual_seed(0)
    for index in range(max(CALIBRATION_CROPS, len(images))):
        observed(crop(images[index % len(images)]))
    return quantize_pt2e.convert_pt2e(observed)


def lower(model: nn.Module, image: Tensor) -> pumice.Program:
    return pumice.lower(torch.export.export(model, (image,)), target="native", require_gpu=True)


def file_bytes(program: pumice.Program) -> int:
    with tempfile.TemporaryDirectory() as folder:
        program.save(path := Path(folder) / "model.pumice")
        return path.stat().st_size


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="*", type=Path, default=[CAT], help="to calibrate on")
    parser.add_argument("--save", type=Path, metavar="MODEL.pt2", help="keeps the quantized export")
    options = parser.parse_args()

    model = load_model()
    images = [load_image(model, path) for path in options.images]
    image = images[0]
    quantized = quantize(model, images)
    if options.save:
        torch.export.save(torch.export.export(quantized, (image,)), options.save)

    small, full = lower(quantized, image), lower(model, image)
    logits = small(image)
    for name, module in (("quantized graph", quantized), ("float model", model)):
        print(
            f"Cosine to PyTorch's {name}: {torch.cosine_similarity(logits, module(image))[0]:.6f}"
        )
    sizes = file_bytes(small), file_bytes(full)
    print(f"File: {sizes[0] / 1e6:.1f} MB, {sizes[0] / sizes[1]:.3f} of the float model's")
    assert small.report is not None
    print(f"Partitions: {[part['placement'] for part in small.report['partitions']]}")
    print(f"Dispatches: {small.report['dispatches']}")
    print(f"Device: {small.device}")


if __name__ == "__main__":
    main()
