"""Random modules give PyTorch's answer or a clear refusal.

A long run from other seeds: pytest test/e2e/test_generated.py -s --graphs 5000 --sweep-seed 100000
"""

import collections

import pytest
from generated.trial import Skipped, draw_trial, find_fault, shrink

SHARDS = 2


@pytest.mark.parametrize("shard", range(SHARDS))
def test_generated_graphs(pumice, pytestconfig, shard):
    first, count = pytestconfig.getoption("--sweep-seed"), pytestconfig.getoption("--graphs")
    outcomes = collections.Counter()
    for seed in range(first + shard, first + count, SHARDS):
        trial = draw_trial(seed)
        try:
            fault = find_fault(pumice, trial)
        except Skipped as reason:
            print(f"seed {seed} was skipped: {reason}")
            outcomes["skipped"] += 1
            continue
        outcomes["wrong" if fault else "right"] += 1
        if fault:
            print(f"seed {seed} shrinks to:", *shrink(pumice, trial, fault), sep="\n", flush=True)
    print(dict(outcomes))
    assert outcomes["wrong"] == 0
    assert outcomes["right"] >= outcomes["skipped"]
