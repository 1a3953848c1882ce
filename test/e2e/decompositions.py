"""Prints `lib/Ops/Registry/decomposed.txt`: the operators that Pumice lacks, and that PyTorch's
`run_decompositions()` is seen to replace with ones that it has."""

import argparse
import collections
import itertools
import signal
import textwrap

import torch
from harness import Lambda
from sweep.parallel import in_processes, parse_options
from sweep.samples import Operator, call, find_sample, little_memory, registry
from torch.utils import _pytree as pytree

DTYPES = [torch.float32, torch.int64, torch.bool]
RANKS = [2, 4, 3, 1, 5]
SECONDS_TO_HANG = 30


def is_cured(name):
    signal.alarm(SECONDS_TO_HANG)
    op = Operator(name, "", range(7), frozenset())
    with little_memory():
        points = itertools.product(DTYPES, RANKS)
        sample = next(filter(None, (find_sample(op, *point, 0, 4) for point in points)), None)
    # A number is a constant in this small graph, and need not be in a real one.
    if sample is None or not all(map(torch.is_tensor, sample.results)):
        return False
    leaves, spec = pytree.tree_flatten(sample.arguments)

    def function(*tensors):
        given = iter(tensors)
        mixed = [next(given) if torch.is_tensor(leaf) else leaf for leaf in leaves]
        return call(op.overload, pytree.tree_unflatten(mixed, spec))

    program = torch.export.export(Lambda(function), tuple(filter(torch.is_tensor, leaves)))
    targets = (node.target for node in program.run_decompositions().graph.nodes)
    used = {str(target) for target in targets if isinstance(target, torch._ops.OpOverload)}
    return used <= {known.name for known in registry()}


def main():
    options = parse_options(argparse.ArgumentParser(description=__doc__))
    torch.export.export(torch.nn.SiLU(), (torch.ones(2),)).run_decompositions()
    known = {op.name for op in registry()}
    # Private operators check nothing, and in-place ones never reach the registry.
    names = [
        str(op)
        for op in torch.export.default_decompositions()
        if op.namespace == "aten"
        and str(op) not in known
        and not (op.__name__.startswith("_") or op._schema.is_mutable or "backward" in str(op))
    ]
    verdicts = in_processes(is_cured, collections.deque(names), options.jobs, 1)
    cured = sorted(name.removeprefix("aten.") for name, verdict in verdicts if verdict is True)
    print("# Operators that run_decompositions() replaces with supported ones.")
    print("# From test/e2e/decompositions.py.")
    print(textwrap.fill(" ".join(cured), 100))


if __name__ == "__main__":
    main()
