"""Models whose time goes elsewhere than to plain convolutions and transformers."""

import torch
from torch import Tensor, nn


def volume_block(inputs: int, outputs: int) -> nn.Module:
    layers: list[nn.Module] = []
    for channels in (inputs, outputs):
        layers += [
            nn.Conv3d(channels, outputs, 3, padding=1),
            nn.InstanceNorm3d(outputs, affine=True),
            nn.LeakyReLU(),
        ]
    return nn.Sequential(*layers)


class VolumeSegmenter(nn.Module):
    """A U-Net in three dimensions."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(volume_block(*sizes) for sizes in ((1, 16), (16, 32), (32, 64)))
        self.widen = nn.ModuleList(nn.ConvTranspose3d(2 * n, n, 2, stride=2) for n in (32, 16))
        self.up = nn.ModuleList(volume_block(2 * n, n) for n in (32, 16))
        self.head = nn.Conv3d(16, 2, 1)

    def forward(self, volume: Tensor) -> Tensor:
        levels = [self.down[0](volume)]
        for block in self.down[1:]:
            levels.append(block(nn.functional.max_pool3d(levels[-1], 2)))
        features = levels.pop()
        for widen, block in zip(self.widen, self.up, strict=True):
            features = block(torch.cat([widen(features), levels.pop()], 1))
        return self.head(features)


def reflecting(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, padding_mode="reflect")


def styled(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    norm = nn.InstanceNorm2d(outputs, affine=True)
    return nn.Sequential(reflecting(inputs, outputs, size, stride), norm, nn.ReLU())


class Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


def style_transfer() -> nn.Module:
    """Instance norms, reflected edges, and wide windows on three channels."""
    layers: list[nn.Module] = [styled(3, 32, 9), styled(32, 64, 3, 2), styled(64, 128, 3, 2)]
    layers += [Residual(styled(128, 128, 3), styled(128, 128, 3)[:2]) for _ in range(5)]
    for channels in (64, 32):
        layers += [nn.Upsample(scale_factor=2), styled(2 * channels, channels, 3)]
    return nn.Sequential(*layers, reflecting(32, 3, 9))


class PointCloudClassifier(nn.Module):
    """Finds each point's nearest neighbours, and convolves along those edges."""

    def __init__(self) -> None:
        super().__init__()
        sizes = (3, 64), (64, 64), (64, 128)
        self.edges = nn.ModuleList(nn.Linear(2 * inputs, outputs) for inputs, outputs in sizes)
        self.head = nn.Linear(128, 40)

    def forward(self, points: Tensor) -> Tensor:
        distances = (points[:, None] - points).square().sum(-1)
        neighbours, features = distances.topk(20, largest=False).indices, points / 1024
        for layer in self.edges:
            others = features[neighbours]
            own = features[:, None].expand_as(others)
            features = layer(torch.cat([others - own, own], -1)).relu().amax(1)
        return self.head(features.mean(0))


class SpeechDenoiser(nn.Module):
    """Masks a spectrum by what a recurrent layer makes of it in both directions."""

    def __init__(self) -> None:
        super().__init__()
        self.window = nn.Buffer(torch.hann_window(512))
        self.recurrence = nn.GRU(257, 128, bidirectional=True, batch_first=True)
        self.mask = nn.Linear(256, 257)

    def forward(self, audio: Tensor) -> Tensor:
        spectrum = torch.stft(audio, 512, 256, window=self.window, return_complex=True)
        parts = torch.view_as_real(spectrum).transpose(1, 2)
        states = self.recurrence(parts.square().sum(-1).log1p())[0]
        return parts * self.mask(states).sigmoid()[..., None]


class Recommender(nn.Module):
    """Scores a catalogue for each user, leaves out what they have seen, and keeps the best."""

    def __init__(self) -> None:
        super().__init__()
        self.items = nn.Embedding(100_000, 64)
        self.user = nn.Sequential(nn.Linear(80, 256), nn.ReLU(), nn.Linear(256, 64))

    def forward(self, history: Tensor, context: Tensor) -> Tensor:
        taste = self.user(torch.cat([self.items(history).mean(1), context], 1))
        scores = taste @ self.items.weight.T
        return scores.scatter(1, history, -torch.inf).topk(100).values
