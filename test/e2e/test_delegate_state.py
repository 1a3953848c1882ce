"""Buffers through the ExecuTorch delegate are right, or refused."""

import pytest
import torch
from delegation import Delegated, Holder, delegate, exported
from executorch.exir import ExecutorchBackendConfig, to_edge
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from torch import randn

import pumice
from pumice.executorch import PumicePartitioner

CALLS = [(x,) for x in randn(3, 3, generator=torch.Generator().manual_seed(0))]
WRITE_BACK = "aten::copy_"


def accumulating(function):
    return Holder(function, total=torch.tensor([1.0, 2.0, 3.0]))


def test_a_partition_with_every_use_holds_the_buffer():
    module = accumulating(lambda m, x: m.total.add_(x.sin()) * 2)
    assert delegate(module, CALLS).left == set()
    assert delegate(module, CALLS, cpu_ops=["aten.sin"]).left == {"aten::sin"}


@pytest.mark.parametrize(
    "function",
    [
        lambda m, x: m.total.add_(torch.sin(m.total * x + 1)) * 2,
        lambda m, x: m.total.add_(x).sin() * 2,
        lambda m, x: (x * 2, m.total.add_(x)),
        lambda m, x: (m.total.sin(), m.total.add_(x) * 2),
    ],
    ids=["two partitions", "new value read outside", "returned", "old value read outside"],
)
def test_otherwise_executorch_holds_it_from_its_first_value(function):
    assert WRITE_BACK in delegate(accumulating(function), CALLS, cpu_ops=["aten.sin"]).left


def delay_line(m, x):
    result = m.older * 2 + x
    m.older.copy_(m.newer)
    m.newer.copy_(x)
    return result


def test_a_buffer_takes_the_value_of_another():
    module = Holder(delay_line, newer=torch.ones(3), older=torch.full((3,), 2.0))
    assert delegate(module, CALLS + CALLS).left == set()
    assert WRITE_BACK in delegate(module, CALLS + CALLS, cpu_ops=["aten.mul"]).left
    with pytest.raises(pumice.UnsupportedError, match=r"older.*clone"):
        to_edge(exported(module, CALLS[0])).to_backend(PumicePartitioner())


def test_an_input_that_the_model_changes_is_written_back():
    lowered = delegate(lambda x: x.mul_(2) + 1, [(torch.ones(3),)])
    assert torch.equal(lowered(torch.ones(3))[0], torch.full((3,), 2.0))


def step_and_peek(first_value):
    step = Holder(lambda m, x: m.total.add_(x) * 2, total=first_value)
    peek = Holder(lambda m, x: m.total * x, total=first_value)
    return {"step": exported(step, CALLS[0]), "peek": exported(peek, CALLS[0])}


def check_sharing(first_value, partitioner, **arguments):
    config = ExecutorchBackendConfig(
        memory_planning_pass=MemoryPlanningPass(share_mutable_buffers=True)
    )
    with pytest.warns(UserWarning, match="share_mutable_buffers"):
        lowered = Delegated(step_and_peek(first_value), partitioner, config, **arguments)
    for name in ("step", "peek"):
        lowered.program.load_method(name)
    total, ones = first_value.clone(), torch.ones(3)
    for (x,) in CALLS:
        torch.testing.assert_close(lowered(ones, method="peek")[-1], total)
        torch.testing.assert_close(lowered(x, method="step")[-1], total.add_(x) * 2)


def test_methods_share_a_buffer():
    check_sharing(torch.zeros(3), PumicePartitioner())


def test_a_method_with_no_delegate_shares_it_too():
    check_sharing(torch.zeros(3), {"step": [PumicePartitioner()]})


def test_a_shared_first_value_is_refused_until_it_is_stored():
    with pytest.raises(pumice.UnsupportedError, match=r"total.*InitializedMutableBufferPass"):
        Delegated(step_and_peek(torch.ones(3)))
    passes = [InitializedMutableBufferPass(["b_total"])]
    check_sharing(torch.ones(3), PumicePartitioner(), transform_passes=passes)


def test_one_buffer_under_two_names_is_refused():
    step = Holder(lambda m, x: m.total.add_(x) * 2, total=torch.zeros(3))
    peek = Holder(lambda m, x: m.inner.total * x, inner=step)
    methods = {"step": step, "peek": peek}
    with pytest.raises(pumice.UnsupportedError, match=r"total.*inner\.total"):
        Delegated({name: torch.export.export(m, CALLS[0]) for name, m in methods.items()})
