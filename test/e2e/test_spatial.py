"""Convolution, pooling, padding and resampling at sizes that change from call to call."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn, randn
from torch.export import Dim

IMAGE = ({0: Dim("n", min=1, max=3), 2: Dim.DYNAMIC(min=8, max=40), 3: Dim.DYNAMIC(min=8, max=40)},)


def images(channels=6):
    return [(randn(n, channels, h, w),) for n, h, w in ((2, 12, 10), (1, 23, 8), (3, 9, 17))]


class Branches(nn.ModuleList):
    def forward(self, x):
        return [branch(x) for branch in self]


def test_convolutions(pumice, storage):
    layers = [
        nn.Conv2d(6, 5, (2, 3), (2, 1), (0, 2), (3, 1), bias=False),
        nn.Conv2d(6, 9, 3, padding=1, groups=3),
        nn.Conv2d(6, 12, 3, 2, 1, groups=6),
        nn.Conv2d(6, 4, (4, 2), padding="same", dilation=(1, 3)),
        nn.Conv2d(6, 3, 3, padding=2, padding_mode="circular"),
    ]
    pumice.check(Branches(layers), images(), IMAGE, flags=["--storage", storage])


def test_transposed_convolutions(pumice):
    """Kernels that the stride does not divide, and dilations that share a factor with it."""
    layers = [
        nn.ConvTranspose2d(6, 5, 4, 2, 1),
        nn.ConvTranspose2d(6, 4, (5, 2), (3, 4), (2, 0), (2, 1), groups=2),
        nn.ConvTranspose2d(6, 6, 3, (4, 3), 3, (1, 2), groups=6, dilation=(6, 2)),
        nn.ConvTranspose2d(6, 2, 3, 1, 1, 1, dilation=2),
    ]
    pumice.check(Branches(layers), images(), IMAGE)


def test_convolutions_with_empty_results(pumice):
    def convolve(x, weight):
        return F.conv_transpose2d(x, weight, padding=1), F.conv2d(
            x[:, :0], weight[:, :0], padding=1
        )

    pumice.check(convolve, [(randn(3, 32, 1, 4), randn(32, 33, 2, 3))])


def test_pooling(pumice):
    def pool(x):
        return (
            F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True),
            F.max_pool2d(x, (2, 3), (1, 2), dilation=(3, 1)),
            F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
            F.avg_pool2d(x, 4, 3, 2, count_include_pad=False),
            F.adaptive_avg_pool2d(x, (5, 3)),
            F.adaptive_max_pool2d(x, (3, 7), return_indices=True),
        )

    calls = images()
    calls[1][0][0, :, 2:4, 3] = float("nan")
    calls[2][0].round_()
    pumice.check(pool, calls, IMAGE)


def test_windows_that_are_longer_than_their_axis(pumice):
    def pool(x):
        return (
            F.max_pool2d(x, (41, 3), (7, 1), (20, 1), return_indices=True),
            F.max_pool2d(x, (2, 19), (1, 40), (0, 9), (1, 2), ceil_mode=True, return_indices=True),
            F.avg_pool2d(x, (25, 90), (2, 90), (12, 5), ceil_mode=True),
            F.avg_pool2d(x, 33, 5, 16, count_include_pad=False),
        )

    calls = [(randn(2, 3, *sizes),) for sizes in [(9, 11), (8, 7), (60, 19)]]
    pumice.check(pool, calls, [{2: Dim.AUTO(max=60), 3: Dim.AUTO(max=19)}])


def test_a_window_costs_no_more_than_the_axis_that_it_overhangs(pumice):
    def pool(x):
        return F.max_pool2d(x, (1, 10**8), ceil_mode=True, return_indices=True)

    pumice.check(pool, [(randn(10**5, 1, 3),)])


def test_fractional_pooling_and_unpooling(pumice):
    def pool(x, samples):
        values, indices = F.max_pool2d(x, 2, return_indices=True)
        return (
            F.fractional_max_pool2d(x, (2, 3), (4, 5), _random_samples=samples[..., :2]),
            F.fractional_max_pool3d(x[None], 2, (1, 4, 3), _random_samples=samples[:1, :2]),
            F.max_unpool2d(values, indices, 2),
        )

    pumice.check(pool, [(randn(2, 3, 10, 12), torch.rand(2, 3, 3))])


def test_padding_by_symbolic_amounts(pumice):
    def pad(x):
        half = x.shape[3] // 2
        modes = "reflect", "replicate", "constant", "circular"
        return [F.pad(x, (half, -2, top, 3), mode) for mode in modes for top in (1, -1)]

    pumice.check(pad, images(), IMAGE)


def test_long_signals_are_sampled_where_pytorch_samples_them(pumice):
    """Just under a power of two, a position that is rounded twice loses its last bit."""

    def resample(x, grid):
        return (
            F.interpolate(x[0], 441_000, mode="linear"),
            F.interpolate(x, scale_factor=(1, 2.7), mode="bicubic"),
            F.grid_sample(x, grid, align_corners=False),
        )

    def call(length):
        across = (2**17 + torch.linspace(-1, 1, 400)) / length * 2 - 1
        return randn(1, 2, 2, length), torch.stack([across, across * 0], -1)[None, None]

    sizes = {3: Dim.DYNAMIC(max=200_000)}, None
    pumice.check(resample, [call(160_000), call(140_001)], sizes)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear", "bicubic"])
def test_resizing(pumice, mode):
    def resize(x):
        results = [F.interpolate(x, scale_factor=factor, mode=mode) for factor in (2, 1.7, 0.6)]
        results.append(F.interpolate(x, (x.shape[3] + 3, 11), mode=mode))
        if mode.startswith("bi"):
            results.append(F.interpolate(x, (7, 30), mode=mode, align_corners=True))
            results.append(F.interpolate(x, (5, 19), mode=mode, antialias=True))
        return results

    pumice.check(resize, images(2), IMAGE)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_the_nearest_pixel_is_pytorchs_on_small_and_large_pictures(pumice, mode):
    def resize(x):
        return [F.interpolate(x, scale_factor=factor, mode=mode) for factor in (1.009, 2.009)]

    calls = [(randn(1, 2, *size),) for size in [(20, 30), (64, 64), (64, 65), (100, 90)]]
    pumice.check(resize, calls, ({2: Dim.DYNAMIC, 3: Dim.DYNAMIC},))


@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.parametrize(
    ("sizes", "layout"), [((100, 90), torch.channels_last), ((3, 9, 50), torch.channels_last_3d)]
)
def test_the_nearest_pixel_is_pytorchs_with_the_channels_last(pumice, channels, sizes, layout):
    def resize(x):
        return F.interpolate(x.contiguous(memory_format=layout), scale_factor=2.009)

    pumice.check(resize, [(randn(1, channels, *sizes),)])


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_the_nearest_double_is_found_in_double_precision(pumice, mode):
    pumice.check(nn.Upsample(6346, mode=mode), [(randn(1, 1, 9067).double(),)], all_on_gpu=False)


def test_bytes_are_resized_exactly(pumice):
    def resize(x):
        return [
            F.interpolate(x, (9, 31), mode=mode, antialias=antialias)
            for mode in ("bilinear", "bicubic")
            for antialias in (False, True)
        ]

    sizes = [(25, 18), (9, 31), (270, 480), (2, 3)]
    calls = [(torch.randint(256, (1, 3, *size), dtype=torch.uint8),) for size in sizes]
    pumice.check(resize, calls[:1])
    pumice.check(resize, calls, ({2: Dim.DYNAMIC, 3: Dim.DYNAMIC},))


def test_sampling_on_a_grid(pumice):
    def warp(x, theta):
        grid = F.affine_grid(theta, (2, 3, 5, 7), align_corners=False)
        return [
            F.grid_sample(x, grid, mode, border, align_corners=border == "border")
            for mode in ("nearest", "bilinear", "bicubic")
            for border in ("zeros", "border", "reflection")
        ]

    pumice.check(warp, [(randn(2, 3, 6, 9), randn(2, 2, 3))])


def test_an_empty_picture_is_unshuffled_only_where_pytorch_has_one_shape_for_it(pumice):
    call = (randn(1, 0, 2, 2),)
    pumice.check(nn.PixelUnshuffle(1), [call])
    archive = pumice.export(nn.PixelUnshuffle(2), call)
    assert "different shapes" in pumice("lower", archive, "-o", "out.pumice", status=3).stderr


def test_blocks(pumice):
    def rearrange(x):
        columns = F.unfold(x, (3, 2), (1, 2), 1, (2, 1))
        image = F.fold(columns, x.shape[2:], (3, 2), (1, 2), 1, (2, 1))
        return columns, image, F.pixel_unshuffle(F.pixel_shuffle(x, 2)[..., 2:], 2)

    pumice.check(rearrange, images(4), IMAGE)


def test_a_dilated_window_may_miss_the_whole_input(pumice):
    def pooled(x):
        return F.max_pool2d(x, 2, stride=1, padding=1, dilation=(2, 3), return_indices=True)

    pumice.check(pooled, [(torch.randn(2, 3, 5, 2),)])
