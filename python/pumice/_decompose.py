"""Replacing single nodes of an exported program by PyTorch's decompositions.

`run_decompositions` would also rewrite every in-place operator, `reshape` and `contiguous` for the
traced sizes, which hides from the compiler where the result depends on what shares memory.
"""

import operator
import weakref
from collections.abc import Callable, Collection
from typing import Any

import sympy
import torch
from torch._decomp import decomposition_table
from torch._dispatch.python import enable_python_dispatcher
from torch._guards import detect_fake_mode
from torch.export import ExportedProgram
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.node import map_arg
from torch.fx.traceback import NodeSource
from torch.utils._sympy.printers import PythonPrinter

aten = torch.ops.aten

# How many guards each export's sizes had before any decomposition here added one. PyTorch adds a
# guard only once, however often the export is lowered.
_guards_at_export: "weakref.WeakKeyDictionary[Any, int]" = weakref.WeakKeyDictionary()


def _rule_for(op: Any) -> Callable[..., Any] | None:
    if op is torch.ops.higher_order.flex_attention:
        from torch._higher_order_ops.flex_attention import math_attention

        return math_attention
    defaults = torch.export.default_decompositions()
    return defaults[op] if op in defaults else decomposition_table.get(op)


def decompose(exported: ExportedProgram, ops: Collection[str]) -> bool:
    """Decomposes, in place, the nodes of these operators. Returns whether there was any."""
    nodes = [
        (module, node)
        for module in exported.graph_module.modules()
        if isinstance(module, GraphModule)
        for node in module.graph.nodes
        if node.op == "call_function" and str(node.target) in ops
    ]
    mode = detect_fake_mode([node.meta.get("val") for _, node in nodes])
    if mode is None or mode.shape_env is None:
        return False
    sizes = _names_of_sizes(exported)
    first_guard = _guards_at_export.setdefault(mode.shape_env, len(mode.shape_env.guards))
    rules = {op: _rule_for(op) for op in {node.target for _, node in nodes}}
    traces = []
    for module, node in nodes:
        with mode, enable_python_dispatcher(), torch.no_grad():
            if trace := _trace(module, node, rules[node.target]):
                traces.append((module, node, trace))

    guards = [guard.expr for guard in mode.shape_env.guards[first_guard:]]
    if not all(guard.free_symbols <= sizes.keys() for guard in guards):
        return False
    exported._guards_code += [PythonPrinter().doprint(guard.xreplace(sizes)) for guard in guards]
    for module, node, trace in traces:
        _splice(module, node, trace)
    return bool(traces)


def _names_of_sizes(exported: ExportedProgram) -> dict[sympy.Symbol, sympy.Symbol]:
    """Each symbol that is an input's size or value, as the archive's guards spell it."""
    kinds = [spec.kind for spec in exported.graph_signature.input_specs]
    inputs = zip(kinds, exported.graph.find_nodes(op="placeholder"), strict=True)
    values = [node.meta.get("val") for kind, node in inputs if kind.name == "USER_INPUT"]
    names = {}
    for position, value in enumerate(values):
        parts = {"": value}
        if isinstance(value, torch.Tensor):
            parts = {f".size()[{axis}]": size for axis, size in enumerate(value.shape)}
        for suffix, size in parts.items():
            if isinstance(size, torch.SymInt) and size.node._expr.is_Symbol:
                names[size.node._expr] = sympy.Symbol(f"L['flat_args'][{position}]{suffix}")
    return names


def _operands(node: Node) -> list[Node]:
    return [operand for operand in node.all_input_nodes if operand.op != "get_attr"]


def _trace(module: GraphModule, node: Node, rule: Callable[..., Any] | None) -> GraphModule | None:
    """The node's decomposition, if it has one that makes progress."""
    if rule is None:
        return None

    def call(*values: Any) -> Any:
        known = dict(zip(_operands(node), values, strict=True))
        args, kwargs = map_arg(
            (node.args, node.kwargs),
            lambda x: known[x] if x in known else getattr(module, str(x.target)),
        )
        return rule(*args, **kwargs)

    try:
        trace = make_fx(call)(*(operand.meta["val"] for operand in _operands(node)))
    except Exception:
        return None  # The node stays, and is refused as it was.
    results = trace.graph.output_node().args[0]
    makes_progress = all(part.target is not node.target for part in trace.graph.nodes)
    constants = [getattr(trace, str(x.target)) for x in trace.graph.find_nodes(op="get_attr")]
    is_plain = all(type(constant) is torch.Tensor and constant.dim() == 0 for constant in constants)
    return (
        trace if makes_progress and is_plain and isinstance(results, Node | tuple | list) else None
    )


def _splice(module: GraphModule, node: Node, trace: GraphModule) -> None:
    graph = module.graph
    with graph.inserting_before(node):
        results = _copy_nodes(trace, graph, node)
    # Each result keeps its node, and so the name by which the signature knows it.
    takers = [(node, results)]
    if not isinstance(results, Node):
        takers = [(x, results[x.args[1]]) for x in node.users if x.target is operator.getitem]
    schema = getattr(node.target, "_schema", None)
    may_alias = schema is not None and any(result.alias_info for result in schema.returns)
    subgraphs = [operand for operand in node.all_input_nodes if operand.op == "get_attr"]
    for taker, result in takers:
        taker.target = aten.alias.default if may_alias else aten.clone.default
        taker.args, taker.kwargs = (result,), {}
    for unused in [node, *subgraphs] if not isinstance(results, Node) else []:
        if not unused.users:
            graph.erase_node(unused)
    module.delete_all_unused_submodules()


def _copy_nodes(trace: GraphModule, graph: Graph, origin: Node) -> Any:
    """Copies the trace into `graph`, with the origin's source line, and gives its results."""
    copies = dict(zip(trace.graph.find_nodes(op="placeholder"), _operands(origin), strict=True))
    inherited = ("stack_trace", "nn_module_stack", "torch_fn")
    for part in trace.graph.nodes:
        if part.op == "get_attr":
            constant = getattr(trace, str(part.target))
            made = graph.call_function(
                aten.scalar_tensor.default, (constant.item(),), {"dtype": constant.dtype}
            )
            made.meta["val"] = detect_fake_mode(origin.meta["val"]).from_tensor(constant)
        elif part.op == "call_function":
            made = graph.node_copy(part, copies.__getitem__)
        else:
            continue
        made.meta |= {key: origin.meta[key] for key in inherited if key in origin.meta}
        made.meta["from_node"] = [NodeSource(origin)]
        copies[part] = made
    return map_arg(trace.graph.output_node().args[0], copies.__getitem__)
