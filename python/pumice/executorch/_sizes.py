"""The sizes of a partition's inputs, in a form that the runtime can work out from a call."""

from collections.abc import Mapping, Sequence
from typing import Any

import sympy
import torch
from torch.utils._sympy.printers import PythonPrinter
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy


def sizes_of(value: Any) -> list[Any]:
    """An integer counts as one size."""
    if isinstance(value, torch.Tensor):
        return list(value.shape)
    return [value] if isinstance(value, int | torch.SymInt) else []


def is_symbolic(size: Any) -> bool:
    return isinstance(size, torch.SymInt) and not size.node.expr.is_number


def affine_parts(size: sympy.Expr) -> tuple[int, sympy.Expr, int]:
    """`scale`, `core` and `offset` of `scale * core + offset`, with a positive scale."""
    offset, rest = size.as_coeff_Add()
    scale, core = rest.as_coeff_Mul()
    if scale.is_Integer and offset.is_Integer and scale > 0:
        return int(scale), core, int(offset)
    return 1, size, 0


class _GuardPrinter(PythonPrinter):
    def __init__(self, sources: Mapping[sympy.Symbol, str]) -> None:
        super().__init__()
        self._sources = sources

    def _print_Symbol(self, symbol: sympy.Symbol) -> str:
        return self._sources[symbol]


class InputSizes:
    """A size such as `a + b` tells the runtime neither symbol, so it becomes a symbol itself."""

    def __init__(
        self,
        inputs: Sequence[Any],
        recorded: Mapping[sympy.Expr, ValueRanges],
        upper_bounds: Mapping[str, int],
    ) -> None:
        self.ranges = dict(recorded)
        self._sources: dict[sympy.Symbol, str] = {}
        self._stand_ins: dict[sympy.Expr, sympy.Expr] = {}
        sizes = []
        for position, value in enumerate(inputs):
            for axis, size in enumerate(sizes_of(value)):
                part = f".size()[{axis}]" if isinstance(value, torch.Tensor) else ""
                if is_symbolic(size):
                    self._environment = size.node.shape_env
                    sizes.append((size.node.expr, f"L['flat_args'][{position}]{part}"))
        if not sizes:
            return
        known = self._environment.var_to_range
        self.ranges = {key: known[key] for key in known if key.is_integer} | self.ranges
        for key, allowed in self.ranges.items():
            if (upper := upper_bounds.get(str(key))) is not None:
                self.ranges[key] = ValueRanges(min(allowed.lower, upper), upper)
        # The simplest come first, so that the others can be written in their terms.
        for size, source in sorted(sizes, key=lambda entry: sympy.count_ops(entry[0])):
            self._solve(size, source)

    def restated(self, value: Any) -> Any:
        """An input, with only the symbols that the inputs give."""
        symbolic = [size.node.expr for size in sizes_of(value) if is_symbolic(size)]
        if all(size.xreplace(self._stand_ins) == size for size in symbolic):
            return value
        sizes = [self._restated_size(size) for size in sizes_of(value)]
        if not isinstance(value, torch.Tensor):
            return sizes[0]
        with value.fake_mode, self._environment.suppress_guards():
            return torch.empty(sizes, dtype=value.dtype)

    def code_for(self, code: str, sizes: Sequence[sympy.Expr]) -> str | None:
        """A guard of the whole model as one on these inputs, if they give each of its sizes."""
        if not self._sources:
            return None
        sizes = [self._environment.replace(size) for size in sizes]
        if not all(size.free_symbols <= self._sources.keys() for size in sizes):
            return None
        printer = _GuardPrinter(self._sources)
        texts = [printer.doprint(size) for size in sizes]
        pairs = zip(sizes, texts, strict=True)
        return code.format(*(text if size.is_Symbol else f"({text})" for size, text in pairs))

    def _restated_size(self, size: Any) -> Any:
        if not is_symbolic(size):
            return size
        restated = size.node.expr.xreplace(self._stand_ins)
        return self._environment.create_symintnode(restated, hint=None)

    def _solve(self, size: sympy.Expr, source: str) -> None:
        if size.xreplace(self._stand_ins).free_symbols <= self._sources.keys():
            return
        scale, core, offset = affine_parts(size)
        symbol = core
        if not core.is_Symbol:
            symbol, shift = self._stand_in_for(core)
            offset += scale * shift
        plain = (scale, offset) == (1, 0)
        self._sources[symbol] = source if plain else f"(({source} - ({offset})) // {scale})"

    def _stand_in_for(self, core: sympy.Expr) -> tuple[sympy.Symbol, int]:
        """A symbol that is not negative, and what to add to it."""
        # A recorded minimum of 2 admits 1.
        admitted = {
            key: ValueRanges(1, allowed.upper) if allowed.lower == 2 else allowed
            for key, allowed in self.ranges.items()
            if key in core.free_symbols
        }
        allowed = bound_sympy(core, admitted)
        shift = min(int(allowed.lower), 0) if allowed.lower.is_Integer else 0
        with self._environment.ignore_fresh_unbacked_symbols():
            symbol = self._environment.create_unbacked_symint().node.expr
        self.ranges[symbol] = ValueRanges(allowed.lower - shift, allowed.upper - shift)
        self._stand_ins[core] = symbol + shift
        return symbol, shift
