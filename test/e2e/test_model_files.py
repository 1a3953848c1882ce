"""Ordinary variations of an archive lower to the same program; bad files get a clear refusal."""

import json
import subprocess
import zipfile
from pathlib import Path

import pytest
import torch
from archives.make import CALLS, Tagger
from harness import Pumice
from torch import nn
from torch.export import Dim


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(64, 32)
        self.head = nn.Linear(32, 64, bias=False)
        self.head.weight = self.table.weight

    def forward(self, ids):
        return self.head(self.table(ids)) * (2 if ids.shape[0] % 2 == 0 else 3)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    exporter = Pumice(tmp_path_factory.mktemp("archive"))
    return exporter.export(Tied(), (torch.arange(4),), ({0: Dim.DYNAMIC(max=30)},))


def rezipped(pumice, archive, suffix="", edit=lambda data: data, rename=lambda name: name):
    """A deflated copy, with each entry that ends in `suffix` edited."""
    path = pumice.folder / "edited.pt2"
    with zipfile.ZipFile(archive) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for entry in old.namelist():
            data = old.read(entry)
            new.writestr(rename(entry), edit(data) if entry.endswith(suffix) else data)
    return path


def with_fields(**fields):
    return lambda data: json.dumps({**json.loads(data), **fields}).encode()


def replacing(old, new):
    def edit(data):
        assert old in data
        return data.replace(old, new)

    return edit


VARIATIONS = {
    "zipped again": {},
    "in other folders": {"rename": lambda name: f"downloads/é/{name}"},
    "without a top folder": {"rename": lambda name: name.partition("/")[2]},
    "other hints": {
        "suffix": "model.json",
        "edit": replacing(b'"hint": {"as_int": 4}', b'"hint": null'),
    },
    "a newer minor version": {
        "suffix": "model.json",
        "edit": with_fields(schema_version={"major": 8, "minor": 999}, a_new_field=[1]),
    },
}


@pytest.mark.parametrize("name", VARIATIONS)
def test_a_variation_gives_the_same_program(pumice, archive, name):
    expected = pumice.lower(archive).program.read_bytes()
    varied = rezipped(pumice, archive, **VARIATIONS[name])
    assert pumice.lower(varied).program.read_bytes() == expected


DAMAGE = {
    "short weights": ("weight_0", lambda data: data[:8], 1, "table.weight"),
    "a future version": ("model.json", with_fields(schema_version={"major": 99}), 1, "99"),
    "cut JSON": ("model.json", lambda data: data[:-9], 1, "not valid JSON"),
    "deep JSON": ("model.json", lambda _: b"[" * 100_000 + b"]" * 100_000, 1, "an object"),
    "a deep size": ("model.json", replacing(b'"Symbol(', b'"' + b"Add(" * 999), 1, "nested"),
    "a missing field": ("model.json", replacing(b'"tensor_values"', b'"x"'), 1, "tensor_values"),
    "an unknown guard": ("model.json", with_fields(guards_code=["frobnicate(3)"]), 3, "frobnicate"),
    "a guard on no input": ("model.json", with_fields(guards_code=["L['y'] > 1"]), 3, "L['y']"),
    "a pickled weight": (
        "weights_config.json",
        replacing(b'"use_pickle": false', b'"use_pickle": true'),
        3,
        "tensor subclass",
    ),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_archive_is_refused(pumice, archive, name):
    suffix, edit, status, words = DAMAGE[name]
    assert words in pumice("lower", rezipped(pumice, archive, suffix, edit), status=status).stderr


def test_a_complex_number_with_one_part_is_refused(pumice):
    whole = pumice.export(lambda x: torch.complex(x, x).fill_(2.5).real, (torch.ones(3),))
    edit = replacing(b'{"as_float": 2.5}', b'{"as_floats": [2.5]}')
    done = pumice("lower", rezipped(pumice, whole, "model.json", edit), status=(1, 3))
    assert "aten.fill" in done.stderr
    assert "internal error" not in done.stderr


def test_an_empty_weight_of_absurd_size_is_refused(pumice):
    class Hollow(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.empty(777777, 7, 0))

        def forward(self, x):
            return x + self.weight.sum()

    whole, absurd = pumice.export(Hollow(), (torch.ones(3),)), b"%d" % (2**63 - 1)
    damaged = rezipped(pumice, whole, ".json", lambda data: data.replace(b"777777", absurd))
    assert "weight has impossible sizes" in pumice("lower", damaged, status=1).stderr


def test_a_flipped_bit_in_a_mapped_weight_is_found(pumice, archive):
    data = bytearray(archive.read_bytes())
    with zipfile.ZipFile(archive) as entries:
        weight = entries.read("model/data/weights/weight_0")
    data[data.index(weight) + 100] ^= 1
    (pumice.folder / "flipped.pt2").write_bytes(data)
    assert "checksum" in pumice("lower", "flipped.pt2", status=1).stderr


OTHER_FILES = {
    "empty": b"",
    "ExecuTorch": b"\x20\0\0\0ET12eh00",
    "safetensors": b'\x10\0\0\0\0\0\0\0{"weight":{}}',
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\n",
}


@pytest.mark.parametrize("kind", OTHER_FILES)
def test_another_format_is_named(pumice, kind):
    (pumice.folder / "model.bin").write_bytes(OTHER_FILES[kind])
    said = pumice("lower", "model.bin", status=1).stderr
    assert all(words in said for words in ("model.bin", kind, "torch.export.save"))


def test_pytorchs_other_files_are_named(pumice):
    torch.save(Tied().state_dict(), pumice.folder / "weights.pt")
    torch.jit.save(torch.jit.trace(nn.ReLU(), torch.ones(1)), pumice.folder / "traced.pt")
    assert "checkpoint" in pumice("lower", "weights.pt", status=1).stderr
    assert "TorchScript" in pumice("lower", "traced.pt", status=1).stderr


def test_tied_weights_are_one_weight(archive):
    text = subprocess.run(
        ["pumice-opt", archive], capture_output=True, text=True, check=True
    ).stdout
    assert text.count("\n  weight ") == 1


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).with_name("archives").glob("*.pt2")), ids=lambda path: path.stem
)
def test_archives_of_other_torch_releases(pumice, path):
    pumice.compare(pumice.lower(path).program, Tagger(), CALLS)
