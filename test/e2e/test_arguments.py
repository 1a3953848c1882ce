"""What a program takes from Python, and gives back. `pumice` is the module."""

import array
import dataclasses

import numpy as np
import pytest
import torch
from harness import Lambda
from torch import nn
from torch.export import Dim, export
from torch.testing import assert_close

import pumice


class Writer(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, a, b):
        return a.add_(1) + b, self.calls.add_(1) * 1


class OnlyDLPack:
    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack__(self, **options):
        return self.tensor.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()


@dataclasses.dataclass
class Batch:
    x: torch.Tensor
    mask: torch.Tensor | None = None


torch.export.register_dataclass(Batch, serialized_type_name="test_arguments.Batch")


@pytest.fixture(scope="module")
def lowered_writer():
    return pumice.lower(export(Writer(), (torch.zeros(4), torch.zeros(4))))


@pytest.fixture
def writer(lowered_writer):
    return lowered_writer.fork()


def test_every_kind_of_array_is_written_back(writer):
    arrays = [np.zeros(4, np.float32) for _ in range(3)]
    typed, numbers = array.array("f", [0] * 4), [0.0] * 4
    given = [memoryview(arrays[0]), OnlyDLPack(arrays[1]), arrays[2][::-1], typed, numbers]
    for value in given:
        assert writer(value, OnlyDLPack(torch.ones(4)))[0].tolist() == [2] * 4
    assert [list(written) for written in (*arrays, typed, numbers)] == [[1] * 4] * 5
    with pytest.raises(pumice.Error, match="float64"):
        writer(arrays[0], OnlyDLPack(np.zeros(4)))


def test_what_cannot_be_written_is_refused_before_state_moves(writer):
    x, frozen = torch.zeros(6), np.zeros(4, np.float32)
    frozen.flags.writeable = False
    with torch.inference_mode():
        inferred = torch.zeros(4)
    other = torch.zeros(4)
    for a, b, words in [
        (frozen, other, "read-only"),
        (memoryview(bytes(16)).cast("f"), other, "read-only"),
        ((0.0,) * 4, other, "is a tuple"),
        (inferred, other, "inference"),
        (x[:1].expand(4), other, "share memory"),
        (other, other, "'a' and 'b' share memory"),
        (x[:4], x[2:], "'a' and 'b' share memory"),
        (x[:4].numpy(), x[1:5], "'a' and 'b' share memory"),
    ]:
        with pytest.raises(pumice.Error, match=words):
            writer(a, b)
    interleaved = torch.zeros(8)
    assert writer(interleaved[::2], interleaved[1::2])[1].item() == 1
    assert interleaved.tolist() == [1, 0] * 4


def test_a_field_that_was_none_at_export_must_stay_so():
    x = torch.ones(2)
    model = Lambda(lambda batch: batch.x * 2 if batch.mask is None else batch.x * batch.mask)
    program = pumice.lower(export(model, (Batch(x),)))
    for same in (Batch(x), {"x": x}, {"x": x, "mask": None}):
        assert_close(program(same), x * 2)
    for other in (Batch(x, x), {"x": x, "mask": x}):
        with pytest.raises(TypeError, match=r"'mask'.* was None at export"):
            program(other)


@pytest.mark.parametrize("cpu_only", [(False, False), (False, True), (True, False)])
def test_results_pass_between_programs_on_the_device(cpu_only):
    # The odd width has padding on the device.
    first, second = (nn.Linear(*sizes).requires_grad_(False) for sizes in ((8, 301), (301, 3)))
    x, rows = torch.randn(9, 8), ({0: Dim("rows", max=16)},)
    giver = pumice.lower(export(first, (x,), dynamic_shapes=rows), cpu_only=cpu_only[0])
    taker = pumice.lower(export(second, (first(x),), dynamic_shapes=rows), cpu_only=cpu_only[1])
    kept = [giver.on_device(x[:count]) for count in (9, 9, 2, 5, 9)]
    assert (kept[2].dtype, kept[2].shape) == ("float32", (2, 301))
    assert giver.last_call.downloaded_bytes == 0
    assert_close(giver(x), first(x))
    assert giver.last_call.downloaded_bytes == (0 if cpu_only[0] else 9 * 301 * 4)
    del giver
    for hidden in kept:
        assert_close(hidden.numpy(), first(x[: hidden.shape[0]]).numpy())
        assert_close(taker(hidden), second(first(x[: hidden.shape[0]])))
    assert taker.last_call.uploaded_bytes == (9 * 301 * 4 if cpu_only[0] else 0)
    with pytest.raises(pumice.Error, match="has size 3 in axis 1"):
        taker(taker.on_device(kept[0]))


def test_a_device_tensor_that_the_model_changes_is_changed(writer):
    a, _ = writer.on_device(torch.zeros(4), torch.zeros(4))
    assert writer(a, torch.ones(4))[0].tolist() == [3] * 4
    assert a.numpy().tolist() == [2] * 4
    with pytest.raises(pumice.Error, match="share memory"):
        writer(a, a)


def test_started_calls_end_in_order_and_copy_their_arguments(writer):
    a, b = torch.zeros(4), torch.ones(4)
    first = writer.start(a, b)
    b.fill_(10)
    second = writer.start(a, b)
    third = writer.start(torch.zeros(4), b)
    assert first.done()
    assert [call.result()[0][0].item() for call in (second, first, third)] == [12, 2, 11]
    assert a.tolist() == [2] * 4
