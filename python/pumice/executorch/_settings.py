"""What the user asked for, and running the compiler on a part of a model with it."""

import json
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, cast

from torch.export import ExportedProgram

from .. import _archive
from .._command import UsageError
from .._lower import Options, flags_of
from .._operators import operator_flags

Result = TypeVar("Result")
Unmatched = dict[tuple[str, str], UsageError]
"""By option and item, each request that applies to nothing, with the error that says so."""

NAME_LISTS = ("cpu_ops", "cpu_modules", "fp32_modules", "no_quantize_modules", "int8_modules")
QUANTIZATION = ("quantize", "group_size", "no_quantize_modules", "int8_modules")


@dataclass(frozen=True)
class Settings:
    options: dict[str, Any] = field(default_factory=dict)
    """For `pumice.lower`."""
    limits: dict[str, int] = field(default_factory=dict)
    """Keys of a target file, which replace the target's own."""
    input_names: dict[str, str] = field(default_factory=dict)
    """The user's name for each of the model's inputs, by the graph's."""
    upper_bounds: dict[str, int] = field(default_factory=dict)
    """By the name of a size's symbol."""
    guards: Sequence[tuple[str, list[Any]]] = ()
    """Those of the whole model."""


def run_compiler(
    command: Callable[..., Result], part: ExportedProgram, settings: Settings
) -> tuple[Result, Unmatched]:
    """Calls `command(archive, **options)`, without the requests that concern only other parts.

    The compiler alone knows what a request applies to, so one is left out when it says so.
    """
    options = dict(settings.options)
    unmatched: Unmatched = {}
    with tempfile.TemporaryDirectory(prefix="pumice") as folder:
        archive = Path(folder) / "model.pt2"
        _archive.save(part, archive)
        if settings.limits:
            target = _target_file(options.get("target", "generic")) | settings.limits
            options["target"] = Path(folder) / "limited.json"
            options["target"].write_text(json.dumps(target))
        while True:
            try:
                return command(archive, **options), unmatched
            except UsageError as error:
                unmatched[_withdraw(options, error)] = error


def _target_file(target: Any) -> dict[str, Any]:
    path = Path(target)
    return json.loads(path.read_bytes()) if path.suffix == ".json" else {"base": str(target)}


def _withdraw(options: dict[str, Any], error: UsageError) -> tuple[str, str]:
    """Takes out the request that `error` finds no use for. Any other error is raised again."""
    if str(error).startswith("--quantize would have no effect"):
        for name in QUANTIZATION:
            options.pop(name, None)
        return "quantize", ""
    for name in NAME_LISTS:
        for item in options.get(name, ()):
            (flag,) = flags_of(cast(Options, {name: [item]}))
            if str(error).startswith(flag.replace("=", " ", 1) + ": no "):
                options[name] = [other for other in options[name] if other != item]
                return name, item
    for key, path in options.get("operators", {}).items():
        names = [flag.split("=")[1] for flag in operator_flags({key: path})]
        if str(error).startswith(tuple(f"--operator {name}: no " for name in names)):
            options["operators"] = {k: v for k, v in options["operators"].items() if k is not key}
            return "operators", names[0]
    raise error
