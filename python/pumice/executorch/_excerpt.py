"""Some nodes of a graph, as an exported program of their own that the compiler reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch.export import ExportedProgram, ModuleCallEntry, ModuleCallSignature
from torch.export.graph_signature import (
    ConstantArgument,
    ExportGraphSignature,
    InputKind,
    InputSpec,
    OutputKind,
    OutputSpec,
    SymIntArgument,
    TensorArgument,
)
from torch.fx import Graph, GraphModule, Node, map_arg
from torch.utils import _pytree as pytree

from ._nodes import aten_target, attribute_of, value_of
from ._settings import Settings
from ._sizes import InputSizes, is_symbolic

KEPT_METADATA = ("val", "stack_trace", "nn_module_stack")


class Weight(NamedTuple):
    path: str
    tensor: torch.Tensor

    @property
    def is_number(self) -> bool:
        return self.path.startswith("_lifted_tensor_constant") and self.tensor.dim() == 0


def weights_of(program: ExportedProgram) -> dict[str, Weight]:
    """Parameters, buffers and constants, by the name of their placeholder."""
    tensors = program.state_dict | program.constants
    kinds = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)
    return {
        spec.arg.name: Weight(spec.target, tensors[spec.target])
        for spec in program.graph_signature.input_specs
        if spec.kind in kinds
    }


class _Copier:
    """Writes nodes into a new graph under their own names, with ATen's operators for edge ones."""

    def __init__(self) -> None:
        self.graph = Graph()
        self.blocks: dict[str, GraphModule] = {}
        self.copies: dict[Node, Any] = {}

    def placeholder(self, node: Node, value: Any) -> Node:
        self.copies[node] = self.graph.create_node("placeholder", node.name, name=node.name)
        self.copies[node].meta["val"] = value
        return self.copies[node]

    def copied(self, argument: Any) -> Any:
        return map_arg(argument, self.copies.__getitem__)

    def number(self, node: Node, tensor: torch.Tensor) -> None:
        """The edge dialect makes a tensor of each Python number. Kernels want it as a literal."""
        scalar_tensor = torch.ops.aten.scalar_tensor.default
        self._add(node, "call_function", scalar_tensor, (tensor.item(),), {"dtype": tensor.dtype})

    def copy(self, node: Node) -> None:
        if node.op == "get_attr":
            if not isinstance(attribute := attribute_of(node), GraphModule):
                self.number(node, attribute)
                return
            self.blocks[node.target] = _copy_block(attribute)
        # The backend converts the layout of whatever enters and leaves.
        kwargs = {name: value for name, value in node.kwargs.items() if name != "dim_order"}
        self._add(node, node.op, aten_target(node.target), *self.copied((node.args, kwargs)))

    def _add(self, node: Node, kind: str, target: Any, args: Any, kwargs: Any) -> None:
        copy = self.graph.create_node(kind, target, args, kwargs, node.name)
        copy.meta = {key: node.meta[key] for key in KEPT_METADATA if key in node.meta}
        self.copies[node] = copy

    def module(self) -> GraphModule:
        return GraphModule(self.blocks, self.graph)


def _copy_block(block: GraphModule) -> GraphModule:
    copier = _Copier()
    for node in block.graph.nodes:
        copier.copy(node)
    return copier.module()


def _argument(name: str, value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return TensorArgument(name)
    return SymIntArgument(name) if is_symbolic(value) else ConstantArgument(name, value)


def _declare_weights(copier: _Copier, weights: Mapping[Node, Weight]) -> list[InputSpec]:
    declared: dict[str, Node] = {}
    specs = []
    for node, (path, tensor) in weights.items():
        # ExecuTorch repeats a weight that several partitions use, once for each use.
        if path not in declared:
            declared[path] = copier.placeholder(node, value_of(node))
            # The compiler quantizes only parameters.
            is_parameter = isinstance(tensor, torch.nn.Parameter)
            kind = InputKind.PARAMETER if is_parameter else InputKind.BUFFER
            specs.append(InputSpec(kind, TensorArgument(declared[path].name), path, True))
        copier.copies[node] = declared[path]
    return specs


@dataclass
class Excerpt:
    body: Sequence[Node]
    inputs: Sequence[Node]
    weights: Mapping[Node, Weight]
    results: Sequence[Node]
    updates: Mapping[str, Node] = field(default_factory=dict)
    """The new value of each weight that is state, by its path."""

    def program(self, owner: ExportedProgram, settings: Settings) -> ExportedProgram:
        copier = _Copier()
        values = [value_of(node) for node in self.inputs]
        sizes = InputSizes(values, owner.range_constraints, settings.upper_bounds)
        stored = {node: weight for node, weight in self.weights.items() if not weight.is_number}
        inputs = _declare_weights(copier, stored) + self._declare_inputs(copier, sizes)
        for node, weight in self.weights.items():
            if weight.is_number:
                copier.number(node, weight.tensor)
        for node in self.body:
            copier.copy(node)
        names = [settings.input_names.get(node.name, node.name) for node in self.inputs]
        call = ModuleCallSignature(
            inputs=[],
            outputs=[],
            in_spec=pytree.tree_structure(((), dict.fromkeys(names, 0))),
            out_spec=pytree.tree_structure(list(self.results)),
        )
        signature = ExportGraphSignature(inputs, self._declare_outputs(copier))
        program = ExportedProgram(
            root=copier.module(),
            graph=copier.graph,
            graph_signature=signature,
            state_dict=dict(stored.values()),
            range_constraints=sizes.ranges,
            module_call_graph=[ModuleCallEntry("", call)],
        )
        # The constructor's own speak of the inputs of the whole model.
        program._guards_code = [
            code for guard in settings.guards if (code := sizes.code_for(*guard))
        ]
        return program

    def _declare_inputs(self, copier: _Copier, sizes: InputSizes) -> list[InputSpec]:
        specs = []
        for node in self.inputs:
            value = sizes.restated(value_of(node))
            if isinstance(value, torch.SymInt) and not is_symbolic(value):
                value = int(value)
            argument = _argument(copier.placeholder(node, value).name, value)
            if isinstance(argument, ConstantArgument):
                copier.copies[node] = value
            specs.append(InputSpec(InputKind.USER_INPUT, argument, None))
        return specs

    def _declare_outputs(self, copier: _Copier) -> list[OutputSpec]:
        paths = [*self.updates, *[None] * len(self.results)]
        nodes = copier.graph.output(copier.copied((*self.updates.values(), *self.results))).args[0]
        return [
            OutputSpec(
                OutputKind.BUFFER_MUTATION if path else OutputKind.USER_OUTPUT,
                _argument(node.name, value_of(node)),
                path,
            )
            for path, node in zip(paths, nodes, strict=True)
        ]
