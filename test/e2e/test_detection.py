"""torchvision's operators, with as many boxes as detectors have."""

import torch
from torch import rand, randn
from torch.export import Dim
from torchvision import ops


def boxes(count, extent=64):
    corners = rand(count, 2) * extent
    return torch.cat([corners, corners + 1 + rand(count, 2) * extent / 4], 1)


def test_suppression_of_any_number_of_boxes(pumice):
    def chain(count):
        """Each overlaps only its neighbours, so every one waits for the one before."""
        return torch.tensor([0.0, 0, 10, 10]) + torch.arange(count)[:, None] * torch.tensor(
            [3, 0] * 2
        )

    calls = [(boxes(count), rand(count)) for count in (40, 0, 1, 2048, 4500)]
    calls.append((chain(150), -torch.arange(150.0)))
    # Whole numbers tie in their scores, and overlap by exactly the threshold.
    calls.append((boxes(500, 16).round(), torch.randint(5, (500,)).float()))
    count = {0: Dim("count", min=0)}
    pumice.check(lambda corners, scores: ops.nms(corners, scores, 0.4), calls, (count, count))


def test_suppression_by_class_after_a_threshold(pumice, form):
    def function(corners, scores, labels):
        sure = scores > 0.5
        kept = ops.batched_nms(corners, scores * sure, labels, 0.3)
        return corners[kept], ops.nms(corners[sure], scores[sure], 0.3)

    calls = [(boxes(300), rand(300), torch.randint(3, (300,))) for _ in range(2)]
    pumice.check(function, calls, form=form)


def regions(count, extent):
    return torch.cat([torch.randint(2, (count, 1)), boxes(count, extent) - extent / 8], 1)


def test_regions_of_any_size_and_place(pumice, storage):
    def function(x, rois):
        aligned = [ops.roi_align(x, rois, (2, 3), 0.25, *rest) for rest in [(2, True), (-1, False)]]
        others = [ops.ps_roi_align, ops.roi_pool, ops.ps_roi_pool]
        return aligned + [operator(x, rois, (2, 3), 0.25) for operator in others]

    far_outside = torch.tensor([[0, -900.0, -700, 800, 1000], [1, 500, 500, 600, 600]])
    calls = [(randn(2, 12, 14, 19), regions(count, 70)) for count in (40, 1)]
    calls.append((randn(2, 12, 14, 19), far_outside))
    pumice.check(function, calls, (None, {0: Dim("count", min=1)}), flags=["--storage", storage])


def test_region_of_a_missing_picture_fails_the_call(pumice):
    call = (randn(1, 2, 5, 5), torch.tensor([[1.0, 0, 0, 3, 3]]))
    program = pumice.lower(pumice.export(lambda x, rois: ops.roi_align(x, rois, 2), call)).program
    assert "out of range" in pumice.refusal(program, call)


def test_deformable_convolution(pumice):
    class Deformable(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.moves = torch.nn.Conv2d(8, 54, 3, 2, 1)
            self.convolution = ops.DeformConv2d(8, 12, 3, 2, 1, groups=2)

        def forward(self, x):
            offsets, mask = self.moves(x).split(36, 1)
            return self.convolution(x, 4 * offsets, mask.sigmoid())

    calls = [(randn(2, 8, *size),) for size in ((13, 10), (7, 21))]
    pumice.check(Deformable(), calls, ({2: Dim.DYNAMIC(max=32), 3: Dim.DYNAMIC(max=32)},))
