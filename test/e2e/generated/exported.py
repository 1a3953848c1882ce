"""Exports a generated graph, and tells PyTorch's own faults in that from Pumice's."""

import torch
from sweep.samples import Sample, can_be_exported
from torch.export import Dim

from .steps import Body, Control


class GraphModule(torch.nn.Module):
    def __init__(self, graph, learned):
        super().__init__()
        self.description = graph
        for name, weight in graph.weights.items():
            if name in learned:
                self.register_parameter(name, torch.nn.Parameter(weight.clone(), False))
            else:
                self.register_buffer(name, weight.clone())

    def forward(self, *inputs):
        graph = self.description
        values = graph.run(inputs, {name: getattr(self, name) for name in graph.weights})
        return [values[name] for name in graph.outputs]


def export(graph, sizes, bounds, learned, decomposes):
    dims = [
        {
            axis: Dim.AUTO(max=bounds[symbol]) if bounds else Dim.AUTO
            for axis, symbol in graph.dynamic_axes(x).items()
        }
        for x in graph.inputs.values()
    ]
    shapes = ((*dims, *[Dim.AUTO] * graph.takes_integer),)
    module = GraphModule(graph, learned)
    program = torch.export.export(module, graph.call_at(sizes), dynamic_shapes=shapes)
    return program.run_decompositions() if decomposes else program


def is_misrecorded(exported, call):
    """Whether tracing gave some node another dtype, rank or size than running it gives."""

    def differs(recorded, real):
        return (
            isinstance(real, torch.Tensor)
            and isinstance(recorded, torch.Tensor)
            and (
                (recorded.dtype, recorded.dim()) != (real.dtype, real.dim())
                or any(
                    type(a) is int and a != b
                    for a, b in zip(recorded.shape, real.shape, strict=True)
                )
            )
        )

    def has_misrecorded_body(node):
        arguments = torch.fx.node.map_arg(node.args, interpreter.env.get)
        bodies = [x for x in arguments if isinstance(x, torch.fx.GraphModule)]
        operands = [x for group in arguments if isinstance(group, tuple | list) for x in group]
        return any(is_misrecorded(body, operands) for body in bodies)

    interpreter = torch.fx.Interpreter(exported, garbage_collect_values=False)
    interpreter.run(*(x.clone() if isinstance(x, torch.Tensor) else x for x in call))
    return any(
        differs(node.meta.get("val"), real) or has_misrecorded_body(node)
        for node, real in interpreter.env.items()
    )


def can_be_traced(graph, values):
    """PyTorch runs some calls that no archive can hold, and that Pumice need not take."""
    for step in graph.steps:
        if isinstance(step, Control):
            for key, body in step.arguments.items():
                scope = f"{step.name}.{key}."
                inner = {name.removeprefix(scope): x for name, x in values.items() if scope in name}
                if isinstance(body, Body) and not can_be_traced(body, inner):
                    return False
        elif step.operator and not step.mutates:
            results = [x for name, x in values.items() if name.startswith(f"{step.name}_")]
            if not can_be_exported(Sample(step.operator, step.bound(values), results)):
                return False
    return True
