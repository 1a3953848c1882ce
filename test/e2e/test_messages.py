"""What a user sees when something is wrong: one message, and the documented exit status."""

import json

import pytest
import torch

NO_DRIVER = {"VK_DRIVER_FILES": "/nonexistent.json", "VK_ICD_FILENAMES": "/nonexistent.json"}


@torch.library.custom_op("messages::twist", mutates_args=())
def twist(x: torch.Tensor) -> torch.Tensor:
    return x.flip(0)


twist.register_fake(torch.empty_like)


@pytest.fixture
def archive(pumice):
    return pumice.export(lambda x: x.sin() + 1, (torch.randn(3),))


def test_an_unknown_operator_is_named_with_the_line_that_uses_it(pumice):
    class Twister(torch.nn.Module):
        def forward(self, x):
            return twist(x + 1)

    archive = pumice.export(Twister(), (torch.randn(3),))
    message = pumice("lower", archive, "-o", "out.pumice", status=3).stderr
    assert "messages.twist" in message
    assert "test_messages.py" in message
    assert not (pumice.folder / "out.pumice").exists()


@pytest.mark.parametrize("keep", [0.0, 0.5])
def test_a_damaged_archive_is_named_and_the_old_output_kept(pumice, archive, keep):
    data = archive.read_bytes()
    archive.write_bytes(data[: int(len(data) * keep)])
    output = pumice.folder / "out.pumice"
    output.write_text("earlier work")
    assert archive.name in pumice("lower", archive, "-o", output, status=1).stderr
    assert output.read_text() == "earlier work"


def test_a_missing_driver_stops_only_what_needs_one(pumice, archive):
    calls = pumice.save_calls([(torch.randn(3),)])
    pumice("lower", archive, "-o", "gpu.pumice", env=NO_DRIVER)
    for command in (
        ["devices"],
        ["lower", archive, "--target", "native"],
        ["run", "gpu.pumice", *calls, "-o", "out"],
    ):
        message = pumice(*command, status=1, env=NO_DRIVER).stderr
        assert "Vulkan" in message
        assert "driver" in message
    pumice("lower", archive, "-o", "cpu.pumice", "--cpu-only", env=NO_DRIVER)
    pumice("run", "cpu.pumice", *calls, "-o", "out", env=NO_DRIVER)


def test_require_gpu_gives_the_reason(pumice):
    archive = pumice.export(lambda x: x.double().exp(), (torch.randn(3),))
    message = pumice("lower", archive, "--require-gpu", status=3).stderr
    assert "aten.exp" in message
    assert "f64" in message


def test_a_wrong_target_is_explained(pumice, archive):
    assert "'android'" in pumice("lower", archive, "--target", "andoid", status=2).stderr
    (pumice.folder / "phone.json").write_text(json.dumps({"maxImageDimension3d": 64}))
    message = pumice("lower", archive, "--target", "phone.json", status=1).stderr
    assert "phone.json" in message
    assert "maxImageDimension3d" in message


def test_the_file_that_describes_a_device_is_its_native_target(pumice, archive):
    (pumice.folder / "device.json").write_text(pumice("devices", "--json").stdout)
    native = pumice.lower(archive, "--target", "native").program.read_bytes()
    assert pumice.lower(archive, "--target", "device.json").program.read_bytes() == native
