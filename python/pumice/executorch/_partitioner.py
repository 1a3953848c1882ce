"""Decides what ExecuTorch delegates to Pumice."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack, final
from weakref import WeakKeyDictionary

from executorch.exir.backend.partitioner import DelegationSpec, Partitioner, PartitionResult
from torch.export import ExportedProgram

from .._command import UnsupportedError, UsageError
from .._lower import Options, flags_of
from .._operators import with_operators_replaced
from ._backend import SETTINGS, PumiceBackend
from ._composites import composites_to_keep
from ._excerpt import weights_of
from ._guards import Guard, environment_of, guards_of
from ._inputs import named_inputs, symbol_bounds
from ._methods import Methods, methods_being_lowered
from ._moves import copy_moved_values, refuse_lost_moves
from ._nodes import aten_target
from ._options import settings_of
from ._selection import Selection, operator_names
from ._settings import NAME_LISTS, Settings, Unmatched
from ._stages import partitions_of
from ._state import TAG, changed_paths, claim_constants, claim_state, constants_of
from ._verdicts import Refusal, judge


@final
class PumicePartitioner(Partitioner):
    """Takes the arguments of `VulkanPartitioner`, and the options of `pumice.lower`.

    What Pumice would run on the CPU, or cannot run, stays with ExecuTorch's kernels.
    """

    def __init__(
        self,
        compile_options: Mapping[str, Any] | None = None,
        operator_blocklist: Iterable[Any] | None = None,
        operator_allowlist: Iterable[Any] | None = None,
        nn_module_blocklist: Sequence[str] | None = None,
        nn_module_allowlist: Sequence[str] | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__()
        flags_of(options)  # An unknown option is refused before ExecuTorch's slow passes.
        self._settings = settings_of(compile_options or {}, options)
        given = self._settings.options
        for name in NAME_LISTS:
            if isinstance(given.get(name), str):
                given[name] = [given[name]]
        operators = given.get("operators") or {}
        self._functions = {key: rule for key, rule in operators.items() if callable(rule)}
        given["operators"] = {key: path for key, path in operators.items() if not callable(path)}
        self._traced_functions = False
        self._bounds = given.pop("bounds", None) or {}
        self._selection = Selection(
            bool(given.pop("cpu_only", False)),
            operator_names(given.pop("cpu_ops", None) or ()),
            operator_names(operator_blocklist or ()),
            None if operator_allowlist is None else operator_names(operator_allowlist),
            nn_module_blocklist or (),
            nn_module_allowlist,
        )
        self._guards: WeakKeyDictionary[Any, list[Guard]] = WeakKeyDictionary()
        self._last_kept: tuple[ExportedProgram, list[Any]] | None = None
        self._ever_kept: set[Any] = set()
        self._unmatched: Unmatched = {}
        self._delegates: dict[str, int] = {}
        self.refusals: dict[str, list[Refusal]] = {}
        """After lowering: for each method, the nodes that stay with ExecuTorch's kernels."""

    def summary(self) -> str:
        """After lowering: each method's number of delegates, and why any node is outside them."""
        lines = []
        for method, refusals in self.refusals.items():
            count = self._delegates[method]
            lines.append(f"{method}: delegates {count}, nodes left to ExecuTorch {len(refusals)}")
            lines += [f"  {refusal}" for refusal in refusals]
        return "\n".join(lines)

    def transform_for_pre_decomposition(self, exported_program: ExportedProgram) -> ExportedProgram:
        if (environment := environment_of(exported_program)) is not None:
            self._guards[environment] = guards_of(exported_program)
        self._traced_functions = True
        return with_operators_replaced(exported_program, self._functions)

    def ops_to_not_decompose(self, ep: ExportedProgram) -> tuple[list[Any], None]:
        # ExecuTorch asks twice before decomposing, and again to check the lowered program.
        if ep.dialect == "EDGE":
            return list(self._ever_kept), None
        if self._last_kept is None or self._last_kept[0] is not ep:
            # No other hook sees the functional program while it may still be changed.
            copy_moved_values(ep)
            self._last_kept = ep, self._composites(ep)
            self._ever_kept.update(self._last_kept[1])
        return self._last_kept[1], None

    def partition(self, exported_program: ExportedProgram) -> PartitionResult:
        if self._functions and not self._traced_functions:
            raise UsageError("operators: a function works only with to_edge_transform_and_lower")
        self._last_kept = None
        refuse_lost_moves(exported_program)
        methods = methods_being_lowered(self, exported_program)
        weights = weights_of(methods.programs[methods.name])
        changed = changed_paths(methods.programs.values())
        constants = constants_of(exported_program, weights, changed)
        settings, unmatched = self._settings_for(exported_program)
        verdicts = judge(exported_program, constants, self._selection, settings)
        self._check_requests(methods, unmatched | verdicts.unmatched)

        folded = {n for n in verdicts.folded if aten_target(n.target) not in self._ever_kept}
        partitions = partitions_of(exported_program.graph, verdicts.refused, constants, folded)
        refusals = verdicts.refusals(exported_program.graph)
        self.refusals[methods.name], self._delegates[methods.name] = refusals, len(partitions)
        if refusals and settings.options.get("require_gpu"):
            listing = "".join(f"\n  {refusal}" for refusal in refusals)
            raise UnsupportedError(f"require_gpu: these would stay with ExecuTorch:{listing}")

        tags = {}
        for position, nodes in enumerate(partitions):
            tag = f"pumice{position}"
            tags[tag] = DelegationSpec(PumiceBackend.__name__, [])
            for node in nodes:
                node.meta |= {TAG: tag, SETTINGS: settings}
        claim_state(exported_program, methods)
        claim_constants(constants)
        return PartitionResult(exported_program, tags)

    def _settings_for(self, program: ExportedProgram) -> tuple[Settings, Unmatched]:
        inputs = named_inputs(program)
        upper_bounds, unmatched = symbol_bounds(inputs, self._bounds)
        names = {node.name: name for name, node in inputs.items()}
        environment = environment_of(program)
        guards = [] if environment is None else self._guards.get(environment, [])
        settings = replace(
            self._settings, input_names=names, upper_bounds=upper_bounds, guards=guards
        )
        return settings, unmatched

    def _composites(self, program: ExportedProgram) -> list[Any]:
        # Those lists name what decomposing gives, which a kept operator would hide.
        if self._selection.names_edge_operators:
            return []
        constants = constants_of(program, weights_of(program), changed_paths([program]))
        settings, _ = self._settings_for(program)
        kept = composites_to_keep(
            program.graph, lambda: judge(program, constants, self._selection, settings).refused
        )
        return sorted(kept, key=str)

    def _check_requests(self, methods: Methods, unmatched: Unmatched) -> None:
        """A request may concern just one method, so only the last shows that it concerns none."""
        own = [name for name, partitioner in methods.partitioners.items() if partitioner is self]
        if methods.name not in own[1:]:
            self._unmatched = unmatched
            self.refusals, self._delegates = {}, {}
        self._unmatched = {key: error for key, error in self._unmatched.items() if key in unmatched}
        if self._unmatched and methods.name not in own[:-1]:
            raise next(iter(self._unmatched.values()))
