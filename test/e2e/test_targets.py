"""Targets and devices at the edges of what Vulkan allows."""

import json

import pytest
import torch
import torch.nn.functional as F
from torch import randn

NARROW_SUBGROUPS = {"LP_NATIVE_VECTOR_WIDTH": "128"}
ODD_TARGETS = [
    {"maxComputeSharedMemorySize": 0},
    {"maxComputeSharedMemorySize": 16},
    {"maxComputeSharedMemorySize": 1024},
    {"maxComputeWorkGroupInvocations": 1},
    {"maxComputeWorkGroupSize": [3, 1, 1]},
    {"maxComputeWorkGroupCount": [1, 1, 1]},
    {"maxPushConstantsSize": 4},
    {"maxUniformBufferRange": 16},
    {"maxPerStageDescriptorStorageBuffers": 1},
    {"maxPerStageResources": 2},
    {"maxMemoryAllocationSize": 256},
    {"maxStorageBufferRange": 256},
    {"base": "android", "maxImageDimension2D": 1, "maxImageDimension3D": 1},
    {"base": "android", "maxPerStageDescriptorStorageImages": 0},
    {"base": "android", "maxPerStageResources": 6},
    {"base": "nvidia", "subgroupSize": 0},
    {"base": "nvidia", "subgroupSize": 1},
    {"base": "nvidia", "subgroupSize": 128},
    {"base": "nvidia", "matrixShapes": []},
    {"base": "nvidia", "matrixShapes": [[3, 5, 7]]},
    {"base": "nvidia", "matrixShapes": [[1024, 1024, 1024]]},
    {"base": "nvidia", "features": ["cooperativeMatrix"]},
    {"base": "h100", "maxComputeWorkgroupSubgroups": 1},
    {"base": "h100", "maxComputeSharedMemorySize": 64},
    {"computeUnits": 65536, "plannedMemoryLimit": 0},
]


def rows(x):
    return x.softmax(-1), x.cumsum(-1), x.sort()[0], x.t().sum(-1)


def products(x):
    heads = x[None]
    return (x @ x.t()).relu(), F.scaled_dot_product_attention(heads, heads, heads)


@pytest.mark.parametrize("model", [rows, products])
def test_an_odd_target_gives_a_program_or_a_reason(pumice, model):
    archive = pumice.export(model, (randn(24, 32),), [{0: torch.export.Dim("n", max=40)}])
    for limits in ODD_TARGETS:
        (pumice.folder / "odd.json").write_text(json.dumps(limits))
        done = pumice(
            "lower", archive, "--target", "odd.json", "--precision", "fp16", status=(0, 1, 3)
        )
        assert "internal error" not in done.stderr, limits
        assert done.returncode == 0 or "target" in done.stderr, limits


def test_a_workgroup_has_no_more_subgroups_than_the_device_allows(pumice, monkeypatch):
    for name, value in NARROW_SUBGROUPS.items():
        monkeypatch.setenv(name, value)
    pumice.check(lambda x: x.softmax(-1), [(randn(2, 8192),)], flags=["--target", "native"])
