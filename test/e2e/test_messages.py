"""What a user sees when something is wrong: one message, and the documented exit status."""

import json
import resource
import signal
import subprocess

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


def test_a_pipeline_cache_never_replaces_another_file(pumice, archive):
    program, before = pumice.lower(archive).program, archive.read_bytes()
    assert archive.name in pumice("bench", program, "--pipeline-cache", archive, status=2).stderr
    assert archive.read_bytes() == before
    for _ in range(2):
        pumice("bench", program, "--pipeline-cache", "model.cache", "--iterations", 1)


def test_a_full_disk_loses_nothing(pumice, archive):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    program = pumice.lower(archive, "--cpu-only").program
    before = {path: path.read_bytes() for path in pumice.folder.iterdir()}
    command = ["pumice", "lower", archive, "-o", program]
    done = subprocess.run(command, preexec_fn=limit_files, capture_output=True, text=True)
    assert done.returncode == 1
    assert f"cannot write '{program}'" in done.stderr
    assert {path: path.read_bytes() for path in pumice.folder.iterdir()} == before


def test_a_misspelt_word_gets_a_suggestion(pumice, archive):
    assert "'lower'?" in pumice("lowr", archive, status=2).stderr
    assert "'--precision'?" in pumice("lower", archive, "--precison", "fp16", status=2).stderr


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

    def listing(target):
        """Past the lines that give the file's size and its flags."""
        program = pumice.lower(archive, "--target", target).program
        return pumice("inspect", program).stdout.splitlines()[2:]

    assert listing("device.json") == listing("native")
