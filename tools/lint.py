"""Runs the formatters and linters. `tools/dev lint` supplies the environment."""

import argparse
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pumice"


def output_of(*command: str | Path, folder: str | Path = ROOT) -> str:
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stdout


def passes(*command: str | Path) -> bool:
    return subprocess.run(command, cwd=ROOT, check=False).returncode == 0


def project_files(paths: list[Path]) -> list[Path]:
    listing = output_of(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *paths
    )
    return [ROOT / name for name in listing.split("\0") if (ROOT / name).is_file()]


class Tidy:
    """clang-tidy, which skips a source that passed before with the same preprocessed text."""

    def __init__(self) -> None:
        entries = json.loads((BUILD / "compile_commands.json").read_text())
        self.commands = {Path(entry["file"]): shlex.split(entry["command"]) for entry in entries}
        self.settings = output_of("clang-tidy", "--version") + (ROOT / ".clang-tidy").read_text()
        self.passed = CACHE / "tidy"
        self.passed.mkdir(parents=True, exist_ok=True)

    def stamp(self, source: Path) -> Path | None:
        if source not in self.commands:
            return None
        command = self.commands[source]
        flags = command[: command.index("-o")]
        text = output_of(*flags, "-E", "-P", "-C", "-dD", source, folder=BUILD)
        everything = f"{self.settings}{flags}{text}".replace(str(ROOT), "")
        return self.passed / hashlib.sha256(everything.encode()).hexdigest()

    def check(self, source: Path) -> bool:
        stamp = self.stamp(source)
        if stamp and stamp.exists():
            return True
        # The environment's GCC searches this folder without being told. GCC reports warnings.
        extra = [f"--extra-arg=-isystem{sys.prefix}/include", "--extra-arg=-w"]
        command = ["clang-tidy", "-p", str(BUILD), "--quiet", *extra, str(source)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            print(done.stdout or done.stderr, end="", flush=True)
        elif stamp:
            stamp.touch()
        return done.returncode == 0


def tidy(sources: list[Path]) -> bool:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(Tidy().check, sources)))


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
        results["clang-tidy"] = tidy(sources)

    for tool, passed in results.items():
        print(f"{tool}: {'clean' if passed else 'FAILED'}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
