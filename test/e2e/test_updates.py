"""A loaded program: its replaceable weights, its state by name, its memory and its messages."""

import copy
import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.torch
import torch
from harness import assert_matches, to_array
from torch import nn
from torch.export import Dim, export

import pumice as package

SETTINGS = [{}, {"target": "android"}, {"cpu_only": True}, {"cpu_modules": ["lora_b"]}]


class Adapted(nn.Module):
    """Its adapter starts as zeros, like another weight, and is read in two layouts."""

    def __init__(self):
        super().__init__()
        self.base = nn.Linear(33, 33)
        self.lora_a, self.lora_b = nn.Linear(33, 3, bias=False), nn.Linear(3, 33, bias=False)
        self.zeros = nn.Parameter(torch.zeros(33, 3))
        nn.init.zeros_(self.lora_b.weight)

    def forward(self, x):
        merged = self.lora_b.weight @ self.lora_a.weight
        return self.base(x) + self.lora_b(self.lora_a(x)) + x @ merged, x @ self.zeros


def same(actual, expected, tolerance=1e-4):
    for got, wanted in zip(actual, expected, strict=True):
        assert_matches(to_array(got), to_array(wanted), tolerance)


def new_adapter(model):
    adapter = {name: torch.randn_like(x) for name, x in model.named_parameters() if "lora" in name}
    model.load_state_dict(adapter, strict=False)
    return adapter


@pytest.mark.parametrize("options", SETTINGS, ids=str)
def test_replaced_weights_give_pytorchs_answer_in_every_fork(options):
    model, x = Adapted(), torch.randn(5, 33)
    program = package.lower(export(copy.deepcopy(model), (x,)), replaceable=["lora_*"], **options)
    assert [port.name for port in program.replaceable] == ["lora_a.weight", "lora_b.weight"]
    twin = program.fork()
    same(twin(x), model(x))
    for _ in range(2):
        program.set_weights(new_adapter(model))
        program.reset_state()
        same(program(x), model(x))
        same(twin(x), model(x))


def test_a_bad_weight_changes_nothing():
    model, x = Adapted(), torch.randn(5, 33)
    exported = export(copy.deepcopy(model), (x,))
    program = package.lower(exported, replaceable=["lora_*"], precision="fp16", quantize="int8")
    program.set_weights(new_adapter(model))
    before = program(x)
    same(before, model(x), 1e-2)
    for name, value, cause in [
        ("base.weight", torch.zeros(33, 33), "no replaceable weight"),
        ("lora_b.weight", torch.zeros(3, 33), r"float32\[33, 3\]"),
        ("lora_b.weight", torch.zeros(33, 3).half(), "float16"),
        ("lora_b.weight", torch.full((33, 3), 7e4), "too large"),
        ("lora_b.weight", torch.full((33, 3), 1e-9), "too small"),
    ]:
        with pytest.raises(package.Error, match=cause):
            program.set_weights({"lora_a.weight": torch.zeros(3, 33), name: value})
        same(program(x), before, 0)
    with pytest.raises(package.UsageError, match="lorra"):
        package.lower(exported, replaceable=["lorra*"])


def test_a_call_sees_one_adapter_or_the_other():
    model, x = Adapted(), torch.randn(5, 33)
    program = package.lower(export(copy.deepcopy(model), (x,)), replaceable=["lora_*"])
    adapters, answers = zip(*((new_adapter(model), model(x)[0]) for _ in range(2)), strict=True)
    program.set_weights(adapters[0])
    twin = program.fork()
    with ThreadPoolExecutor() as pool:
        results = pool.submit(lambda: [twin(x)[0] for _ in range(50)])
        for turn in range(50):
            program.set_weights(adapters[turn % 2])
    for result in results.result():
        assert any(torch.allclose(result, answer, atol=1e-2) for answer in answers)


def test_weights_come_from_files(pumice):
    model, x = Adapted(), torch.randn(5, 33)
    path = pumice.lower(pumice.export(model, (x,)), "--replaceable", "lora_*").program
    adapter = new_adapter(model)
    file = pumice.folder / "adapter.safetensors"
    safetensors.torch.save_file(adapter, file, {"by": "a test"})
    np.savez(pumice.folder / "adapter.npz", **adapter)
    for name in (file, "adapter.npz"):
        same(pumice.run(path, [(x,)], "--weights", name)[0].values(), model(x))
    program = package.load(path)
    program.set_weights(file)
    same(program(x), model(x))

    for size in (5, 40, len(file.read_bytes()) - 4):
        (pumice.folder / "cut").write_bytes(file.read_bytes()[:size])
        assert "cut" in pumice("bench", path, "--weights", "cut", status=1).stderr
        with pytest.raises(package.Error):
            program.set_weights(pumice.folder / "cut")


class Remembering(nn.Module):
    def __init__(self, rows=6):
        super().__init__()
        self.layer = nn.Linear(5, 5)
        self.register_buffer("cache", torch.randn(rows, 5))
        self.register_buffer("count", torch.tensor([1]))

    def forward(self, x):
        self.cache.index_copy_(0, self.count % 6, self.layer(x))
        self.count += 1
        return x @ self.cache.T


def lowered(model, **options):
    return package.lower(export(copy.deepcopy(model), (torch.ones(1, 5),)), **options)


@pytest.mark.parametrize("options", [{}, {"cpu_only": True}, {"precision": "fp16"}], ids=str)
@torch.no_grad()
def test_one_state_is_read_written_and_reset_by_name(options):
    model, x = Remembering(), torch.randn(1, 5)
    program, first = lowered(model, **options), model.cache.clone()
    assert [port.name for port in program.state] == ["cache", "count"]
    same([program(x), program.read_state("cache")], [model(x), model.cache], 1e-2)
    program.write_state("cache", model.cache.normal_())
    same([program(x)], [model(x)], 1e-2)
    program.reset_state("cache")
    same([program.read_state("cache"), program.read_state("count")], [first, model.count], 1e-2)
    with pytest.raises(package.Error, match="It has cache, count"):
        program.read_state("cash")
    with pytest.raises(package.Error, match=r"int64\[1\]"):
        program.write_state("count", np.zeros(2, np.int64))


@torch.no_grad()
def test_state_passes_to_a_program_of_another_layout_only_on_request():
    old, new, x = Remembering(), Remembering(), torch.randn(1, 5)
    first, second = lowered(old, cpu_only=True), lowered(new, precision="fp16")
    first(x)
    old(x)
    with pytest.raises(package.Error, match="another program"):
        second.restore_state(first.save_state())
    second.restore_state(first.save_state(), other_program=True)
    new.load_state_dict(dict(old.named_buffers()), strict=False)
    same([second(x)], [new(x)], 1e-2)

    kept = second.save_state()
    with pytest.raises(package.Error, match=r"'cache' float32\[7, 5\]"):
        second.restore_state(lowered(Remembering(7)).save_state(), other_program=True)
    assert second.save_state() == kept


def test_the_command_moves_state_by_name_and_between_programs(pumice):
    call = (torch.ones(1, 5),)
    old, new = (pumice.lower(pumice.export(Remembering(), call, name=n)).program for n in "ab")
    np.savez(pumice.folder / "start.npz", count=[40])
    pumice.run(old, [call], "--set-state", "start.npz", "--save-state", "old.state")
    flags = "--load-state", "old.state", "--other-program", "--get-state", "count"
    assert pumice.run(new, [call], *flags)[0]["state_count"] == [42]


@pytest.mark.parametrize("options", [{}, {"target": "android"}, {"cpu_only": True}], ids=str)
@torch.no_grad()
def test_trimming_frees_scratch_memory_and_keeps_state(options):
    class Summing(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = nn.Conv2d(1, 8, 3)
            self.register_buffer("total", torch.zeros(1))

        def forward(self, x):
            return self.total.add_(self.conv(x).softmax(1).amax()) * 1

    model, small, large = Summing(), torch.randn(1, 1, 8, 8), torch.randn(1, 1, 200, 200)
    side = Dim.AUTO(max=200) if "target" in options else Dim.AUTO
    exported = export(copy.deepcopy(model), (small,), dynamic_shapes=({2: side, 3: side},))
    program = package.lower(exported, **options)
    same([program(large)], [model(large)])

    def unshared_bytes():
        held = program.memory()
        shared = held.shared_device_bytes + held.shared_host_bytes
        return held.device_bytes + held.host_bytes - shared

    assert unshared_bytes() > 8 * 198 * 198 * 4
    program.trim()
    assert unshared_bytes() < 10_000
    same([program(small), program(large)], [model(small), model(large)])


def test_the_runtime_speaks_only_through_the_callback(pumice, caplog, capfd):
    path = pumice.lower(pumice.export(Adapted(), (torch.ones(5, 33),))).program
    with caplog.at_level(logging.INFO, "pumice"):
        program = package.load(path, pipeline_cache=pumice.folder / "missing" / "cache")
    assert program.device in caplog.text
    assert "pipeline cache" in caplog.text
    assert capfd.readouterr() == ("", "")
    assert program.device in pumice("bench", path, "--iterations", 1, "--verbose").stderr
