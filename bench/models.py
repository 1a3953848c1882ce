"""The models, with random weights: speed does not depend on training."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.export import Dim

from bench import other_work
from bench.workload import Workload


@torch.no_grad()
def classifier(name: str) -> Workload:
    import torchvision

    model = torchvision.models.get_model(name)
    for layer in model.modules():
        if isinstance(layer, nn.Linear):  # ViT's head starts at zero.
            layer.reset_parameters()
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = None
    # One step in training mode fits the norms, which keeps activations within the range of halves.
    model.train()(torch.randn(4, 3, 224, 224))
    return Workload(model.eval(), (torch.randn(1, 3, 224, 224),))


class SentenceEncoder(nn.Module):
    def __init__(self, **sizes: int) -> None:
        import transformers

        super().__init__()
        self.bert = transformers.BertModel(
            transformers.BertConfig(**sizes), add_pooling_layer=False
        )

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        states = self.bert(input_ids=ids, attention_mask=mask).last_hidden_state
        return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


class SpeechEncoder(nn.Module):
    def __init__(self) -> None:
        import transformers

        super().__init__()
        self.encoder = transformers.WhisperModel(transformers.WhisperConfig()).encoder

    def forward(self, features: Tensor) -> Tensor:
        return self.encoder(features).last_hidden_state


def sentences(batch: int, length: int) -> tuple[Tensor, Tensor]:
    """Token ids and their mask. The first sentence is the longest."""
    lengths = torch.randint(length // 2, length, (batch, 1))
    lengths[0] = length
    return torch.randint(1000, 30000, (batch, length)), (torch.arange(length) < lengths).long()


def minilm(layers: int = 6) -> Workload:
    encoder = SentenceEncoder(hidden_size=384, intermediate_size=1536, num_hidden_layers=layers)
    return Workload(encoder.eval(), sentences(1, 128))


def minilm_dynamic() -> Workload:
    sizes = {0: Dim("batch", min=1, max=32), 1: Dim("length", min=1, max=512)}
    static = minilm()
    return Workload(static.module, static.inputs, True, sentences(2, 8), (sizes, sizes))


def recommender() -> Workload:
    model = other_work.Recommender().eval()
    history = torch.randint(model.items.num_embeddings, (64, 50))
    return Workload(model, (history, torch.randn(64, 16)), halves=False)


CLASSIFIERS = "mobilenet_v2", "resnet18", "resnet50", "efficientnet_b0", "convnext_tiny", "vit_b_16"
WORKLOADS: dict[str, Callable[[], Workload]] = {
    **{name: functools.partial(classifier, name) for name in CLASSIFIERS},
    "minilm": minilm,
    "minilm_dynamic": minilm_dynamic,
    "bert_batch32": lambda: Workload(SentenceEncoder().eval(), sentences(32, 128)),
    "whisper_encoder": lambda: Workload(SpeechEncoder().eval(), (torch.randn(1, 80, 3000),)),
    "volume_segmenter": lambda: Workload(
        other_work.VolumeSegmenter().eval(), (torch.randn(1, 1, 64, 64, 64),)
    ),
    "style_transfer": lambda: Workload(
        other_work.style_transfer().eval(), (torch.rand(1, 3, 512, 512),)
    ),
    "point_cloud": lambda: Workload(
        other_work.PointCloudClassifier().eval(),
        (torch.randint(1024, (2048, 3)).float(),),
        halves=False,
    ),
    "speech_denoiser": lambda: Workload(
        other_work.SpeechDenoiser().eval(), (torch.randn(1, 32000),), halves=False
    ),
    "recommender": recommender,
}
