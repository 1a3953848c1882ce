"""The ExecuTorch delegate: what it takes, what it leaves, and what passes between the two."""

import pytest
import torch
import torch.nn.functional as F
from delegation import Delegated, Holder, delegate, exported
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge
from executorch.runtime import Runtime
from harness import Lambda
from torch import nn, randn
from torch._higher_order_ops import while_loop
from torch.export import Dim

from pumice.executorch import PumicePartitioner

N = Dim("n", min=2, max=20)


def test_a_dynamic_transformer_is_one_delegate_with_its_composites_whole():
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
    lowered = delegate(layer, [(randn(1, n, 16),) for n in (8, 3, 20)], ({1: N},))
    assert (lowered.delegates, lowered.left) == (1, set())
    whole = {"aten.linear.default", "aten.scaled_dot_product_attention.default"}
    assert whole <= lowered.delegated_ops
    assert lowered.partitioner.refusals == {"forward": []}


def test_every_dtype_crosses():
    dtypes = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
    dtypes += [torch.float16, torch.bfloat16, torch.float32]
    call = tuple((torch.rand(2, 300) * 9).round().to(dtype) for dtype in dtypes)
    lowered = delegate(lambda *xs: [x.flip(1) for x in xs], [call])
    assert (lowered.delegates, lowered.left) == (1, set())


def test_channels_last_tensors_enter_and_leave():
    def image(width):
        return (randn(2, 3, 6, width).to(memory_format=torch.channels_last),)

    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Sigmoid(), nn.Conv2d(4, 5, 1))
    shapes = ({3: Dim("width", min=4, max=12)},)
    lowered = delegate(module, [image(8), image(11)], shapes, cpu_ops=["aten.sigmoid"])
    assert lowered.delegates == 2
    assert lowered(*image(5))[0].is_contiguous(memory_format=torch.channels_last)


def test_a_composite_with_a_transposed_result_does_not_reach_executorch():
    module = Lambda(lambda a, b: torch.einsum("bij,bjk->kbi", a, b).sin().half())
    lowered = delegate(module, [(randn(2, 3, 4), randn(2, 4, 5))], cpu_ops=["aten.sin"])
    assert "aten::sin" in lowered.left


def test_a_composite_that_the_edge_dialect_would_refuse_is_decomposed():
    call = (torch.arange(-6, 6, dtype=torch.int32),)
    assert delegate(lambda a: a // -3, [call]).left == set()


def test_what_the_compiler_refuses_stays_with_executorch_and_says_why():
    module = Lambda(lambda x: (x.tanh().double().cumsum(0) / 3).float().relu())
    lowered = delegate(module, [(randn(n, 3),) for n in (4, 9)], ({0: N},))
    assert lowered.delegates == 2
    assert "aten::cumsum" in lowered.left
    (line,) = [line for line in lowered.partitioner.summary().splitlines() if "cumsum.d" in line]
    assert "f64" in line


def test_an_unknown_operator_splits_the_model():
    @torch.library.custom_op("delegation::mystery", mutates_args=())
    def mystery(x: torch.Tensor) -> torch.Tensor:
        return x + 1

    mystery.register_fake(torch.empty_like)
    module = Lambda(lambda x: mystery(x.sin()).double().exp().float().cos())
    partitioner = PumicePartitioner()
    to_edge(exported(module, (randn(3),))).to_backend(partitioner)
    reasons = {refusal.op: refusal.reason for refusal in partitioner.refusals["forward"]}
    assert "no definition" in reasons["delegation.mystery.default"]
    assert "f64" in reasons["aten.exp.default"]
    assert "delegates 2" in partitioner.summary()


def test_another_backend_may_go_first():
    module = nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4), nn.Linear(4, 4))
    calls = [(randn(2, 4),)]
    partitioners = {"forward": [XnnpackPartitioner(), PumicePartitioner(require_gpu=True)]}
    lowered = Delegated(exported(module, calls[0]), partitioners).check(module, calls)
    assert [delegate.id for delegate in lowered.plan.delegates].count("PumiceBackend") == 1


def test_a_complex_tensor_does_not_cross():
    module = Lambda(lambda x: torch.view_as_real(torch.fft.rfft(x.sin())) * 2)
    lowered = delegate(module, [(randn(16),)], cpu_ops=["aten.fft_rfft"])
    assert "complex64 tensor" in lowered.partitioner.summary()


def test_a_diamond_around_a_refused_node_makes_no_cycle():
    def diamond(x):
        for _ in range(2):
            y = x.sin()
            x = y.cumsum(1) * y.cos() + y
        return x

    lowered = delegate(diamond, [(randn(3, 5),)], cpu_ops=["aten.cumsum"])
    assert (lowered.delegates, lowered.left) == (3, {"aten::cumsum"})


def test_a_weight_that_both_sides_use_goes_to_each():
    def tied(m, x):
        return torch.cat([m.row, (x @ m.table).sin() @ m.table]) @ m.table + m.row

    module = Holder(tied, table=randn(4, 4), row=randn(1, 4))
    lowered = delegate(module, [(randn(2, 4),)], cpu_ops=["aten.cat"])
    inputs = [p.original_module.graph_signature.user_inputs for p in lowered.partitions]
    assert not any("table" in name for names in inputs for name in names)


def test_a_partition_takes_derived_sizes():
    def derived(a, b):
        joined = torch.cat([a, b]).sin()
        square = (a[:, None] * a).flatten().sin()
        strided = F.avg_pool1d(a[None], 2, 2).sin()
        return joined.softmax(0), square.view(a.shape[0], -1).sum(0), strided.cumsum(1)

    calls = [(randn(a), randn(b)) for a, b in ((6, 3), (20, 9), (5, 2))]
    shapes = ({0: Dim.DYNAMIC(min=4, max=20)}, {0: Dim("b", min=2, max=9)})
    assert delegate(derived, calls, shapes, cpu_ops=["aten.sin"]).delegates == 2


def test_sizes_that_depend_on_data():
    def positive(x):
        return x.relu().nonzero().float().sin() * 2

    calls = [(torch.tensor(values),) for values in ([1.0, -1, 2, 3], [-1.0, -1, -1, 5])]
    assert delegate(positive, calls).left == set()
    assert delegate(positive, calls, cpu_ops=["aten.nonzero"]).left == {"aten::nonzero"}


def test_control_flow_goes_whole_to_one_side():
    def branch(x):
        return torch.cond(x.sum() > 0, lambda x: x * 2, lambda x: x.cos() + 0.5, (x,)) + 1

    def loop(x):
        return while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, x.sin()), (torch.tensor(0), x))[
            1
        ]

    calls = [(torch.ones(3),), (-torch.ones(3),)]
    lowered = delegate(lambda x: loop(branch(x)), calls)
    assert (lowered.delegates, lowered.left) == (1, set())
    assert "aten::cos" in delegate(branch, calls, cpu_ops=["aten.cos"]).left


def test_a_failed_call_logs_its_whole_message_and_the_next_works(capfd):
    name = "layer" + "_with_a_long_name" * 20
    exec(f"def forward(self, table, {name}): return table[{name}]", members := {})
    module = type("Lookup", (nn.Module,), members)()
    table = randn(4, 2)
    shapes = (None, {0: Dim("n", min=2, max=9)})
    program = torch.export.export(module, (table, torch.tensor([0, 1])), dynamic_shapes=shapes)
    lowered = Delegated(program, PumicePartitioner(bounds={f"{name}:0": 4}))

    with pytest.raises(RuntimeError):
        lowered(table, torch.zeros(5, dtype=torch.int64))
    log = [line.partition("Pumice: ")[2] for line in capfd.readouterr().err.splitlines()]
    assert name in "".join(log)
    with pytest.raises(RuntimeError):
        lowered(table, torch.tensor([0, 4]))
    assert "out of range" in capfd.readouterr().err
    assert torch.equal(lowered(table, torch.tensor([3, 1]))[0], table[[3, 1]])


@pytest.mark.parametrize("reloaded", [False, True])
def test_a_branch_taken_on_a_size_is_guarded(reloaded, tmp_path, capfd):
    module = Lambda(lambda x: x * 2 if x.shape[0] % 3 == 0 else x)
    program = exported(module, (randn(6),), ({0: Dim.DYNAMIC(max=20)},))
    if reloaded:
        torch.export.save(program, tmp_path / "model.pt2")
        program = torch.export.load(tmp_path / "model.pt2")
    lowered = Delegated(program).check(module, [(randn(9),)])
    with pytest.raises(RuntimeError):
        lowered(randn(7))
    assert "traced for calls where" in capfd.readouterr().err


def test_guards_follow_nested_inputs_and_none_comes_from_executorch(capfd):
    class Model(nn.Conv2d):
        def forward(self, batch, *, scale):
            even = batch["image"].shape[3] % 2 == 0 and scale.shape[0] % 3 == 0
            return super().forward(batch["image"]) * (scale.sum() if even else 1)

    model, side = Model(16, 2, 3), Dim.DYNAMIC(min=4, max=64)
    shapes = {"batch": {"image": {2: side, 3: side}}, "scale": {0: Dim.DYNAMIC(max=9)}}
    example = ({"image": randn(1, 16, 5, 6)},), {"scale": randn(3)}
    lowered = Delegated(torch.export.export(model, *example, dynamic_shapes=shapes))
    # ExecuTorch's passes choose a CPU kernel for the convolution by its size, and record that.
    image, scale = randn(1, 16, 64, 64), randn(6)
    expected = model({"image": image}, scale=scale)
    torch.testing.assert_close(lowered(image, scale)[0], expected, atol=1e-4, rtol=1e-4)
    for call in [(randn(1, 16, 5, 7), scale), (image, randn(4))]:
        with pytest.raises(RuntimeError):
            lowered(*call)
        assert "traced for calls where" in capfd.readouterr().err


def test_a_damaged_delegate_fails_to_load(capfd):
    lowered = delegate(nn.Linear(8, 8), [(randn(1, 8),)])
    (partition,) = lowered.partitions
    damaged = bytearray(lowered.bytes)
    damaged[damaged.index(partition.processed_bytes) + 200] ^= 1
    with pytest.raises(RuntimeError):
        Runtime.get().load_program(bytes(damaged)).load_method("forward")
    assert "damaged" in capfd.readouterr().err


def test_two_delegates_draw_different_random_numbers():
    module = Lambda(lambda x: (first := x + torch.rand(64), x + torch.rand(64) + first.sin() * 0))
    lowered = Delegated(exported(module, (randn(64),)), PumicePartitioner(cpu_ops=["aten.sin"]))
    assert lowered.delegates == 2
    assert not torch.equal(*lowered(torch.zeros(64)))
