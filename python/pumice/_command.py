"""The bundled `pumice` command, which holds the compiler."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from ._native import Error

EXECUTABLE = Path(__file__).parent / "bin" / "pumice"


class UsageError(Error, ValueError):
    """An option is wrong."""


class UnsupportedError(Error):
    """The model is valid but needs something that Pumice lacks, or `require_gpu` failed."""


def attempt(*arguments: object) -> subprocess.CompletedProcess[str]:
    command = [str(part) for part in (EXECUTABLE, *arguments)]
    # Progress is drawn on this process's terminal, while messages are captured.
    terminals = [os.dup(2)] if os.isatty(2) else []
    try:
        return subprocess.run(
            command,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
            pass_fds=terminals,
            env=os.environ | ({"PUMICE_PROGRESS_FD": str(terminals[0])} if terminals else {}),
        )
    finally:
        for terminal in terminals:
            os.close(terminal)


def error_of(done: subprocess.CompletedProcess[str]) -> Error:
    kind = {2: UsageError, 3: UnsupportedError}.get(done.returncode, Error)
    message = done.stderr.strip().removeprefix("pumice: error: ")
    return kind(message or f"the compiler ended with status {done.returncode}")


def main() -> NoReturn:
    # Python ignores this signal, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(EXECUTABLE, ["pumice", *sys.argv[1:]])
