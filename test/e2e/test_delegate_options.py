"""The options of `PumicePartitioner` name the original model, whatever partitions it falls into."""

import json
from collections import OrderedDict

import pytest
import torch
from delegation import Delegated, delegate, exported
from executorch.backends.vulkan.serialization.vulkan_graph_schema import (
    VkMemoryLayout,
    VkStorageType,
)
from executorch.exir.dialects._ops import ops
from harness import Lambda
from torch import nn, randn
from torch.export import Dim

import pumice
from pumice.executorch import PumicePartitioner, _backend

CALLS = [(torch.linspace(-1, 1, 256).view(2, 128),)]


def layers():
    named = OrderedDict(first=nn.Linear(128, 128), squash=nn.Sigmoid(), second=nn.Linear(128, 128))
    return nn.Sequential(named)


@pytest.fixture
def reports(monkeypatch):
    """Of each delegate that is compiled, with its target file."""
    found = []

    def lower(archive, **options):
        program = pumice.lower(archive, **options)
        target = json.loads(options["target"].read_text()) if "target" in options else None
        found.append(program.report | {"target_file": target})
        return program

    monkeypatch.setattr(_backend, "lower", lower)
    return found


def dtypes_of_weights(report):
    return {tensor["dtype"] for tensor in report["tensors"] if tensor["role"] == "weight"}


@pytest.mark.parametrize(
    ("options", "delegates", "left"),
    [
        ({"cpu_ops": ["aten.linear"]}, 1, {"aten::addmm", "aten::permute_copy"}),
        ({"cpu_modules": ["second"]}, 1, {"aten::addmm", "aten::permute_copy"}),
        (
            {"operator_blocklist": [ops.edge.aten.addmm.default]},
            1,
            {"aten::addmm", "aten::permute_copy"},
        ),
        ({"operator_allowlist": [torch.ops.aten.linear.default]}, 2, {"aten::sigmoid"}),
        ({"nn_module_blocklist": ["Sigmoid"]}, 2, {"aten::sigmoid"}),
        ({"nn_module_allowlist": ["Linear"]}, 2, {"aten::sigmoid"}),
        ({"cpu_only": True}, 0, {"aten::addmm", "aten::permute_copy", "aten::sigmoid"}),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_an_option_leaves_nodes_to_executorch(options, delegates, left):
    lowered = delegate(layers(), CALLS, **options)
    assert (lowered.delegates, lowered.left) == (delegates, left)


def test_a_module_option_reaches_only_the_partition_that_holds_the_module(reports):
    options = {"precision": "fp16", "fp32_modules": ["second"], "cpu_modules": ["squash"]}
    delegate(layers(), CALLS, tolerance=1e-2, **options)
    assert ["f16" in dtypes_of_weights(report) for report in reports] == [True, False]


def test_a_partition_with_nothing_to_quantize_is_left_as_it_is(reports):
    options = {"quantize": "int8", "no_quantize_modules": ["first"], "cpu_ops": ["aten.sigmoid"]}
    delegate(layers(), CALLS, tolerance=2e-2, **options)
    assert [dtypes_of_weights(report) == {"f32"} for report in reports] == [True, False]


def test_a_bound_reaches_a_partition_that_does_not_see_the_input(reports):
    module = Lambda(lambda x: torch.cat([x, x]).sin().exp())
    shapes = ({0: Dim("n", min=2, max=100)},)
    delegate(
        module, [(randn(4),), (randn(10),)], shapes, cpu_ops=["aten.sin"], bounds={"inputs_0:0": 10}
    )
    assert [[size["max"] for size in report["sizes"]] for report in reports] == [[10], [10]]


def test_python_numbers_are_not_stored_as_weights(reports):
    delegate(lambda x: (x * 3 + 0.5) / 7, CALLS)
    assert dtypes_of_weights(reports[0]) == set()


def test_own_operators_are_delegated(tmp_path):
    @torch.library.custom_op("delegation::doubled", mutates_args=())
    def doubled(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    class Definition(nn.Module):
        def forward(self, x):
            return x * 2

    doubled.register_fake(torch.empty_like)
    torch.export.save(exported(Definition(), CALLS[0]), tmp_path / "doubled.pt2")
    module = Lambda(lambda x: doubled(x).sin().exp())
    for definition in (Definition().forward, tmp_path / "doubled.pt2"):
        lowered = delegate(module, CALLS, operators={doubled: definition}, cpu_ops=["aten.sin"])
        assert (lowered.delegates, lowered.left) == (2, {"aten::sin"})


def test_an_option_may_concern_one_method_of_several():
    programs = {"a": exported(nn.Tanh(), CALLS[0]), "b": exported(layers(), CALLS[0])}
    partitioner = Delegated(programs, PumicePartitioner(cpu_modules=["squash"])).partitioner
    assert {name: len(found) for name, found in partitioner.refusals.items()} == {"a": 0, "b": 1}


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"cpu_ops": ["aten.tanhh"]}, pumice.UsageError, "aten.tanhh"),
        ({"cpu_modules": ["third"]}, pumice.UsageError, "third"),
        ({"quantize": "int8"}, pumice.UsageError, "no effect"),
        ({"bounds": {"y:0": 4}}, pumice.UsageError, "inputs are input"),
        ({"bounds": {"input:0": 4}}, pumice.UsageError, "fixed that size at 2"),
        ({"cpu_ops": ["aten.tanh"], "require_gpu": True}, pumice.UnsupportedError, "cpu_ops"),
        ({"cpu_op": ["aten.tanh"]}, TypeError, "cpu_ops"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused(options, error, words):
    with pytest.raises(error, match=words):
        delegate(nn.Tanh(), CALLS, **options)


def test_vulkan_options_are_mapped(reports):
    options = {
        "force_fp16": True,
        "storage_type_override": VkStorageType.TEXTURE_3D,
        "texture_limits": (8192, 4096, 512),
        "buffer_limit": 1 << 28,
        "require_dynamic_shapes": True,
        "downcast_64_bit": False,
    }
    delegate(layers(), CALLS, tolerance=1e-2, compile_options=options)
    (report,) = reports
    assert report["precision"] == "fp16"
    assert "texture" in {tensor["storage"] for tensor in report["tensors"]}
    assert report["target_file"] == {
        "base": "generic",
        "maxImageDimension2D": 4096,
        "maxImageDimension3D": 512,
        "maxStorageBufferRange": 1 << 28,
    }


@pytest.mark.parametrize(
    ("given", "options", "remedy"),
    [
        ({"memory_layout_override": VkMemoryLayout.TENSOR_WIDTH_PACKED}, {}, "pumice.explain"),
        ({"skip_bool_tensors": True}, {}, "leave out"),
        ({"downcast_64_bit": True}, {}, "int64 is exact"),
        ({"skip_tag_memory_metadata": True}, {}, "storage="),
        ({"skip_memory_planning": True}, {}, "pumice.verify"),
        ({"external_constants_max_data_bytes": 1 << 20}, {}, "quantize="),
        ({"small_texture_limits": True}, {"target": "desktop"}, "texture_limits"),
        ({"force_fp16": True}, {"precision": "fp32"}, "only one"),
        ({}, {"metadata": {"labels": "cat"}}, "constant_methods"),
        ({}, {"replaceable": ["first.weight"]}, "inputs of the model"),
        ({"force_fp61": True}, {}, "no option"),
    ],
)
def test_other_options_are_refused_with_a_remedy(given, options, remedy):
    with pytest.raises(pumice.UsageError, match=remedy):
        PumicePartitioner(given, **options)
