"""Compiles one partition into the bytes that the run-time backend loads."""

from pathlib import Path
from typing import Any, final

from executorch.exir.backend.backend_details import BackendDetails, PreprocessResult
from executorch.exir.backend.compile_spec_schema import CompileSpec
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind

from .._command import UsageError
from .._lower import lower
from ._excerpt import Excerpt, weights_of
from ._settings import Settings, run_compiler

# The key of a node's metadata. A compile spec would put the user's paths in the .pte file.
SETTINGS = "pumice_settings"


def _program_bytes(archive: Path, **options: Any) -> bytes:
    path = archive.with_suffix(".pumice")
    lower(archive, **options).save(path)
    return path.read_bytes()


@final
class PumiceBackend(BackendDetails):
    """ExecuTorch finds this class by its name, which the run-time backend registers too."""

    @classmethod
    def copy_exported_program_for_preprocess(
        cls, edge_program: ExportedProgram, compile_specs: list[CompileSpec]
    ) -> ExportedProgram:
        # Nothing here changes it, and a copy would hold every weight again.
        return edge_program

    @staticmethod
    def preprocess(
        edge_program: ExportedProgram, compile_specs: list[CompileSpec]
    ) -> PreprocessResult:
        if compile_specs:
            raise UsageError("PumiceBackend takes no compile specs; give PumicePartitioner options")
        graph = edge_program.graph
        weights = weights_of(edge_program)
        placeholders = graph.find_nodes(op="placeholder")
        specs = edge_program.graph_signature.output_specs
        outputs = list(zip(specs, graph.output_node().args[0], strict=True))
        mutation = OutputKind.BUFFER_MUTATION
        excerpt = Excerpt(
            body=[node for node in graph.nodes if node.op not in ("placeholder", "output")],
            inputs=[node for node in placeholders if node.name not in weights],
            weights={node: weights[node.name] for node in placeholders if node.name in weights},
            results=[node for spec, node in outputs if spec.kind != mutation],
            updates={spec.target: node for spec, node in outputs if spec.kind == mutation},
        )
        marked = (node.meta[SETTINGS] for node in excerpt.body if SETTINGS in node.meta)
        settings = next(marked, Settings())
        data, _ = run_compiler(_program_bytes, excerpt.program(edge_program, settings), settings)
        return PreprocessResult(data)
