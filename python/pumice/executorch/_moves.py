"""Changes whose new value is simply another input or buffer, as in `older.copy_(newer)`.

ExecuTorch takes such a change to have been made in place, and silently never makes it.
"""

from dataclasses import replace

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind, TensorArgument

from .._command import UnsupportedError
from ._nodes import value_of

CHANGES = (OutputKind.BUFFER_MUTATION, OutputKind.USER_INPUT_MUTATION)


def _moves(program: ExportedProgram) -> list[int]:
    """Their positions among the outputs."""
    signature = program.graph_signature
    sources = {
        spec.arg.name: spec.arg.name if spec.kind == InputKind.USER_INPUT else spec.target
        for spec in signature.input_specs
    }
    return [
        position
        for position, spec in enumerate(signature.output_specs)
        if spec.kind in CHANGES and sources.get(spec.arg.name, spec.target) != spec.target
    ]


def copy_moved_values(program: ExportedProgram) -> None:
    """Gives each a node of its own. `program` is functional, and keeps its meaning."""
    output, specs = program.graph.output_node(), program.graph_signature.output_specs
    results = list(output.args[0])
    for position in _moves(program):
        with program.graph.inserting_before(output):
            copy = program.graph.call_function(torch.ops.aten.clone.default, (results[position],))
        copy.meta["val"] = value_of(results[position]).clone()
        results[position] = copy
        specs[position] = replace(specs[position], arg=TensorArgument(copy.name))
        output.args = (tuple(results),)
        program.graph_module.recompile()


def refuse_lost_moves(program: ExportedProgram) -> None:
    """For those that are left when the graph can no longer be changed."""
    signature = program.graph_signature
    for spec in (signature.output_specs[position] for position in _moves(program)):
        to_buffer = spec.kind == OutputKind.BUFFER_MUTATION
        if spec.arg.name in (signature.inputs_to_buffers if to_buffer else signature.user_inputs):
            raise UnsupportedError(
                f"{spec.target} takes the value of {spec.arg.name} as it is, and ExecuTorch would "
                "never write it; add .clone() to that value in the model"
            )
