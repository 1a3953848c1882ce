"""Compiling a model."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, Unpack

from . import _command
from ._calibration import Calibration, calibration_files
from ._log import LOGGER
from ._operators import Operators, operator_flags, with_operators_replaced
from ._program import Program, StrPath
from ._shared_state import refuse_renamed_state

if TYPE_CHECKING:
    from torch.export import ExportedProgram

Model: TypeAlias = "ExportedProgram | StrPath"
Models: TypeAlias = "Model | Mapping[str, Model]"


class Options(TypedDict, total=False):
    """The flags of `pumice lower`, which `pumice lower --help` describes."""

    target: StrPath
    precision: Literal["fp32", "fp16"]
    storage: Literal["auto", "buffer", "texture"]
    bounds: Mapping[str, int]
    """Upper bounds, as {"ids:1": 512}."""
    operators: Operators
    """Your own operators, each as a PyTorch function or the path of a graph."""
    cpu_ops: Sequence[str]
    cpu_modules: Sequence[str]
    cpu_only: bool
    require_gpu: bool
    fp32_modules: Sequence[str]
    calibration: Calibration
    """Typical calls, each a tuple of arguments. For several models, a list for each name."""
    quantize: Literal["int8", "int4"] | None
    group_size: int | None
    no_quantize_modules: Sequence[str]
    int8_modules: Sequence[str]
    replaceable: Sequence[str]
    metadata: Mapping[str, str]
    schedule_seed: int | None


def flags_of(options: Options) -> list[str]:
    flags = []
    for name, value in dict[str, Any](options).items():
        if name not in Options.__annotations__:
            raise TypeError(f"unknown option {name!r}; give {', '.join(Options.__annotations__)}")
        flag = "--" + name.replace("_", "-").removesuffix("s")
        if name == "operators":
            flags += operator_flags(value or {})
        elif isinstance(value, Mapping):
            flags += [f"{flag}={key}={bound}" for key, bound in value.items()]
        elif isinstance(value, list | tuple | set):
            flags += [f"{flag}={item}" for item in value]
        elif value is True:
            flags.append(flag)
        elif value is not False and value is not None:
            flags.append(f"{flag}={value}")
    return flags


class SavedModel:
    """A model as an archive on disk. An exported program is saved at `path`."""

    def __init__(self, model: Model, path: Path, options: Options) -> None:
        # An archive on disk is taken as it is, since loading it into PyTorch could run code.
        self._exported: Any = None
        operators = options.get("operators") or {}
        if isinstance(model, str | os.PathLike):
            with_operators_replaced(None, operators)
            self.archive = Path(model).absolute()
            return
        torch = sys.modules.get("torch")
        if torch is None or not isinstance(model, torch.export.ExportedProgram):
            kind = type(model).__name__
            raise TypeError(f"expected the result of torch.export.export or a path, not a {kind}")
        from . import _archive

        self._exported = _archive.editable_copy(with_operators_replaced(model, operators))
        self.archive = path
        _archive.save(self._exported, self.archive)

    def decompose_unsupported(self, report: dict[str, Any]) -> bool:
        """Applies PyTorch's decompositions of the ops that Pumice lacks, if it has any."""
        # A node that is refused for another reason would lose that reason, and not its cause.
        lacking = {
            node["op"]
            for node in report["nodes"]
            if node["placement"] == "unsupported" and "has no definition of" in node["reason"]
        }
        if self._exported is None or not lacking:
            return False
        from . import _archive, _decompose

        if not _decompose.decompose(self._exported, lacking):
            return False
        _archive.save(self._exported, self.archive)
        return True


class Source:
    """A model, or several by name, with the lowering flags, for the `pumice` command."""

    def __init__(self, models: Models, options: Options) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="pumice")
        self.scratch = Path(self._folder.name)
        in_files: Options = {
            "metadata": self._in_files(options.get("metadata") or {}),
            "calibration": calibration_files(options.get("calibration") or [], self.scratch),
        }
        self.flags = flags_of(options | in_files)
        named: Mapping[Any, Model] = models if isinstance(models, Mapping) else {None: models}
        if named is models:
            _check_names(named)
        self._exported = {
            name: model for name, model in named.items() if not isinstance(model, str | os.PathLike)
        }
        self._models = {
            name: SavedModel(model, self.scratch / f"{name or 'model'}.pt2", options)
            for name, model in named.items()
        }

    def _in_files(self, metadata: Mapping[str, str]) -> dict[str, str]:
        """A command line holds only so much, and gives a meaning to `@`."""
        files = {}
        for index, (key, text) in enumerate(metadata.items()):
            if not isinstance(text, str) or "=" in key:
                raise _command.UsageError(f"metadata is text under keys without '='; see {key!r}")
            (path := self.scratch / f"metadata{index}").write_bytes(text.encode())
            files[key] = f"@{path}"
        return files

    def command(self, name: str, *arguments: object) -> subprocess.CompletedProcess[str]:
        models = [
            saved.archive if entry_point is None else f"{entry_point}={saved.archive}"
            for entry_point, saved in self._models.items()
        ]
        return _command.attempt(name, *models, *arguments, *self.flags)

    def explain(self, format: str) -> str:
        done = self.command("explain", f"--format={format}")
        # A model that cannot be lowered is explained all the same.
        if not done.stdout:
            raise _command.error_of(done)
        return done.stdout

    def decompose_unsupported(self, report: dict[str, Any]) -> bool:
        changed = [
            saved.decompose_unsupported(report if name is None else report["entry_points"][name])
            for name, saved in self._models.items()
        ]
        return any(changed)

    def lower(self, *, warns: bool = True) -> Program:
        path, report = self.scratch / "model.pumice", self.scratch / "report.json"
        while (done := self.command("lower", "-o", path, "--report", report)).returncode != 0:
            error = _command.error_of(done)
            if not isinstance(error, _command.UnsupportedError):
                raise error
            if not self.decompose_unsupported(json.loads(self.explain("json"))):
                raise error
        if warns and (cautions := done.stderr.strip()):
            LOGGER.warning("%s", cautions)
        if len(self._exported) > 1:
            refuse_renamed_state(self._exported, path)
        program = Program(path, report=json.loads(report.read_bytes()))
        path.unlink()  # The program holds it open.
        return program


def _check_names(models: Mapping[str, Model]) -> None:
    if not models:
        raise _command.UsageError("a program needs at least one entry point")
    for name in models:
        if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
            raise _command.UsageError(
                f"an entry point cannot be called {name!r}. Use letters, digits, '_', '.' and '-'."
            )


def lower(model: Models, **options: Unpack[Options]) -> Program:
    """Compiles an exported program, or the path of a `.pt2` archive.

    A dict of them gives one program with an entry point for each, which share weights and state.

    Where an exported program has an op that Pumice lacks and PyTorch can decompose, that op alone
    is decomposed. Raises `UnsupportedError` with the reasons if the model still cannot be lowered.
    """
    return Source(model, options).lower()
