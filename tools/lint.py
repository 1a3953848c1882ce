"""Runs the formatters and linters. `tools/dev lint` supplies the environment."""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build-lint"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pumice"
JOBS = int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or len(os.sched_getaffinity(0)))


def output_of(*command: str | Path, folder: str | Path = ROOT) -> str:
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stdout


def passes(*command: str | Path) -> bool:
    return subprocess.run(command, cwd=ROOT, check=False).returncode == 0


def project_files(paths: list[Path]) -> list[Path]:
    listing = output_of(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *paths
    )
    return [ROOT / name for name in listing.split("\0") if (ROOT / name).is_file()]


@dataclass
class Unit:
    """What one run of clang-tidy reads. Most of a run goes on headers, so a library is one unit."""

    file: Path
    flags: list[str]

    def sources(self) -> set[Path]:
        if not self.file.is_relative_to(BUILD) or not self.file.exists():
            return {self.file}
        return set(map(Path, re.findall(r'#include "(.*)"', self.file.read_text())))

    def compiles_apart(self) -> bool:
        """A batch lends each file the headers and names of those before it."""
        apart = self.sources() - {self.file}
        return not apart or passes("c++", *self.flags, "-fsyntax-only", "-w", *apart)

    def stamp(self) -> Path:
        """Exists if a unit with the same text and settings has passed before."""
        text = output_of("c++", *self.flags, "-E", "-P", "-C", "-dD", self.file, folder=BUILD)
        settings = output_of("clang-tidy", "--version") + (ROOT / ".clang-tidy").read_text()
        everything = f"{settings}{self.flags}{text}".replace(str(ROOT), "")
        return CACHE / "tidy" / hashlib.sha256(everything.encode()).hexdigest()

    def check(self) -> bool:
        stamp = self.stamp()
        if stamp.exists():
            return True
        # The environment's GCC searches this folder without being told. GCC reports warnings.
        flags = [*self.flags, f"-isystem{sys.prefix}/include", "-w"]
        command = ["clang-tidy", "--quiet", str(self.file), "--", *flags]
        done = subprocess.run(command, cwd=BUILD, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            print(done.stdout or done.stderr, end="", flush=True)
        if done.returncode != 0 or not self.compiles_apart():
            return False
        stamp.parent.mkdir(parents=True, exist_ok=True)
        stamp.touch()
        return True


def units_holding(sources: set[Path]) -> list[Unit]:
    for command in (["cmake", "--preset", "lint"], ["cmake", "--build", "--preset", "lint"]):
        subprocess.run(command, cwd=ROOT, stdout=subprocess.DEVNULL, check=True)
    units = []
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        command = shlex.split(entry["command"])
        unit = Unit(Path(entry["file"]), command[1 : command.index("-o")])
        if unit.sources() & sources:
            units.append(unit)
    # The examples are built apart, against the public headers.
    apart = sources.difference(*(unit.sources() for unit in units))
    executorch = Path(os.environ["executorch_ROOT"]) / "include"  # noqa: SIM112
    c10 = executorch / "executorch/runtime/core/portable_type/c10"
    flags = [f"-I{ROOT}/runtime/include", f"-isystem{executorch}", f"-isystem{c10}"]
    return units + [Unit(path, [*flags, "-DC10_USING_CUSTOM_GENERATED_MACROS"]) for path in apart]


def tidy(sources: list[Path]) -> bool:
    units = sorted(units_holding(set(sources)), key=lambda unit: -len(unit.sources()))
    with ThreadPoolExecutor(JOBS) as pool:
        return all(list(pool.map(Unit.check, units)))


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev lint", description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="files or folders; by default, all")
    parser.add_argument("--fix", action="store_true", help="rewrite what can be fixed safely")
    options = parser.parse_args()
    files = project_files([path.resolve() for path in options.paths])
    if not files:
        parser.error("none of these is a file of the project")

    sources = [file for file in files if file.suffix in (".c", ".cpp")]
    cpp = sources + [file for file in files if file.suffix in (".h", ".hpp")]
    python = [file for file in files if file.suffix in (".py", ".pyi")]
    results = {}
    if cpp:
        mode = ["-i"] if options.fix else ["--dry-run", "--Werror"]
        results["clang-format"] = passes("clang-format", *mode, *cpp)
    if python:
        mode = [] if options.fix else ["--check"]
        results["ruff format"] = passes("ruff", "format", *mode, *python)
        results["ruff"] = passes("ruff", "check", *(["--fix"] if options.fix else []), *python)
    if typed := [file for file in python if not file.is_relative_to(ROOT / "test")]:
        results["mypy"] = passes("mypy", "--cache-dir", CACHE / "mypy", *typed)
    if sources:
        results["clang-tidy, and each file alone"] = tidy(sources)

    for tool, passed in results.items():
        print(f"{tool}: {'clean' if passed else 'FAILED'}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
