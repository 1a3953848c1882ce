"""What changed between two programs or reports."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from . import _command
from ._program import Program, StrPath


@dataclass(frozen=True, repr=False)
class Diff:
    """Prints as `pumice diff` does."""

    differences: list[dict[str, str]]
    """Each has a `kind` and a `name`, and is `first` in the old and `second` in the new."""
    left_gpu: list[str]
    """The nodes that only the new one runs on the CPU."""
    text: str

    def __repr__(self) -> str:
        return self.text


def diff(old: Program | StrPath, new: Program | StrPath) -> Diff:
    """Compares two programs, or the files of two programs or of two reports."""
    with tempfile.TemporaryDirectory(prefix="pumice") as folder:
        paths: list[StrPath] = []
        for name, given in (("old", old), ("new", new)):
            paths.append(Path(folder, name) if isinstance(given, Program) else given)
            if isinstance(given, Program):
                given.save(paths[-1])
        text, report = (_command.attempt("diff", *flag, "--", *paths) for flag in ([], ["--json"]))
    if report.returncode != 0:
        raise _command.error_of(report)
    found = json.loads(report.stdout)
    return Diff(found["differences"], found["left_gpu"], text.stdout.replace(f"{folder}/", ""))
