"""Asks the compiler which nodes it runs on the GPU."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

from executorch.exir.delegate import executorch_call_delegate
from torch.export import ExportedProgram
from torch.fx import Graph, Node

from .._explain import explain
from ._excerpt import Excerpt, Weight
from ._nodes import attributes_read_by, modules_of, op_name, tensors_of
from ._selection import Selection
from ._settings import Settings, Unmatched, run_compiler
from ._stages import partitions_of


@dataclass(frozen=True)
class Refusal:
    """A node that stays with ExecuTorch's kernels."""

    name: str
    op: str
    module: str
    reason: str

    @staticmethod
    def of(node: Node, reason: str) -> "Refusal":
        modules = modules_of(node)
        return Refusal(node.name, op_name(node.target), modules[-1][0] if modules else "", reason)

    def __str__(self) -> str:
        place = f" in {self.module}" if self.module else ""
        return f"{self.name} ({self.op}){place}: {self.reason}"


@dataclass
class Verdicts:
    refused: dict[Node, str]
    folded: set[Node] = field(default_factory=set)
    """They leave no work for run time."""
    unmatched: Unmatched = field(default_factory=dict)

    def refusals(self, graph: Graph) -> list[Refusal]:
        """Arithmetic on sizes, assertions and other delegates are no work for a kernel."""
        return [
            Refusal.of(node, self.refused[node])
            for node in graph.nodes
            if node in self.refused
            and node.target is not executorch_call_delegate
            and tensors_of(node)
            and node.op != "get_attr"
        ]


def judge(
    program: ExportedProgram,
    constants: Mapping[Node, Weight],
    selection: Selection,
    settings: Settings,
) -> Verdicts:
    graph = program.graph
    taken = graph.find_nodes(op="call_function", target=executorch_call_delegate)
    verdicts = Verdicts(selection.refusals(graph) | dict.fromkeys(taken, "another delegate has it"))
    options = settings.options | {"cpu_ops": selection.absent_cpu_ops(graph), "require_gpu": False}
    settings = replace(settings, options=options)
    # An unsupported node hides some verdicts on the others, so those are asked for again.
    while candidates := set[Node]().union(*partitions_of(graph, verdicts.refused, constants)):
        body = [node for node in graph.nodes if node in candidates]
        part = _excerpt_of(body, constants).program(program, settings)
        entries, verdicts.unmatched = run_compiler(_entries, part, settings)
        if not _record(entries, body, verdicts):
            break
    # The compiler has not seen the modules that are refused whole.
    paths = {f"{path}." for node in verdicts.refused for path, _ in modules_of(node)}
    for option, item in list(verdicts.unmatched):
        if option.endswith("modules") and any(fnmatchcase(path, f"{item}.*") for path in paths):
            del verdicts.unmatched[option, item]
    return verdicts


def _entries(archive: Any, **options: Any) -> list[dict[str, Any]]:
    return explain(archive, **options).report["nodes"]


def _excerpt_of(body: list[Node], constants: Mapping[Node, Weight]) -> Excerpt:
    inside = set(body)
    operands = dict.fromkeys(
        operand for node in body for operand in node.all_input_nodes if operand not in inside
    )
    return Excerpt(
        body,
        inputs=[node for node in operands if node not in constants],
        weights={node: constants[node] for node in operands if node in constants},
        results=[node for node in body if tensors_of(node) and not inside.issuperset(node.users)],
    )


def _record(entries: list[dict[str, Any]], body: list[Node], verdicts: Verdicts) -> bool:
    """Whether a node is unsupported. The nodes of a block count for its control flow."""
    by_name = {node.name: node for node in body}
    by_block = {block.target: node for node in body for block in attributes_read_by(node)}
    verdicts.folded = set()
    found_unsupported = False
    for entry in entries:
        block, _, inner = entry["name"].partition(".")
        node = (by_block if inner else by_name).get(block)
        if node is None:
            continue
        if entry["placement"] in ("cpu", "unsupported"):
            subject = f"{inner} ({entry['op']}) in it: " if inner else ""
            place = f" (at {entry['location']})" if entry["location"] else ""
            verdicts.refused.setdefault(node, subject + entry["reason"] + place)
            found_unsupported |= entry["placement"] == "unsupported"
        elif entry["placement"] == "folded" and not inner and not attributes_read_by(node):
            verdicts.folded.add(node)
    return found_unsupported
