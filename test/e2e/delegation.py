"""Lowers modules through ExecuTorch, and calls them in its Python runtime."""

import copy

import pytest
import torch

pytest.importorskip("executorch", reason="tools/dev installs it only on Linux x86-64")

from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime
from harness import Lambda, assert_matches, eager_results, to_array

from pumice.executorch import PumicePartitioner


class Holder(torch.nn.Module):
    """`function(self, *inputs)`, with named buffers and layers."""

    def __init__(self, function, **members):
        super().__init__()
        self.function = function
        for name, member in members.items():
            if isinstance(member, torch.Tensor):
                self.register_buffer(name, member)
            else:
                self.add_module(name, member)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def exported(module, example, shapes=None):
    if isinstance(module, Holder | Lambda) and shapes:
        shapes = (shapes,)
    example = copy.deepcopy(example)
    return torch.export.export(copy.deepcopy(module).eval(), example, dynamic_shapes=shapes)


class Delegated:
    """One exported program or a dict of them, as a loaded .pte file."""

    def __init__(self, programs, partitioner=None, config=None, **arguments):
        self.partitioner = partitioner or PumicePartitioner()
        chosen = self.partitioner if isinstance(self.partitioner, dict) else [self.partitioner]
        self.edge = to_edge_transform_and_lower(programs, partitioner=chosen, **arguments)
        lowered = self.edge.to_executorch(config)
        self.bytes = lowered.buffer
        self.program = Runtime.get().load_program(self.bytes)
        self.plan = lowered.executorch_program.execution_plan[0]
        self.delegates = len(self.plan.delegates)
        self.left = {op.name for op in self.plan.operators if op.name.startswith("aten::")}

    def __call__(self, *inputs, method="forward"):
        return self.program.load_method(method).execute(inputs)

    @property
    def partitions(self):
        module = self.edge.exported_program().graph_module
        return [child for child in module.children() if hasattr(child, "processed_bytes")]

    @property
    def delegated_ops(self):
        graphs = [partition.original_module.graph for partition in self.partitions]
        return {getattr(node.target, "__name__", "") for graph in graphs for node in graph.nodes}

    def check(self, module, calls, tolerance=1e-4):
        """Changed buffers and inputs come before the model's own results."""
        for call, expected in zip(calls, eager_results(module.eval(), calls), strict=True):
            results = self(*call)[-len(expected) :]
            for result, (name, wanted) in zip(results, expected.items(), strict=True):
                assert_matches(to_array(result), wanted, tolerance, name)
        return self


def delegate(module, calls, shapes=None, tolerance=1e-4, **options):
    """Exports with the first call, and compares each with PyTorch."""
    module = module if isinstance(module, torch.nn.Module) else Lambda(module)
    lowered = Delegated(exported(module, calls[0], shapes), PumicePartitioner(**options))
    return lowered.check(module, calls, tolerance)
