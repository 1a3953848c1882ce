"""The `pumice` command without the cost of starting it, for tests that run it very often."""

import functools
import os
import signal
import subprocess
import sys
from pathlib import Path

from harness import Pumice

LIBRARIES = ["libvulkan.so.1", "libvulkan_lvp.so", "libVkLayer_khronos_validation.so"]
# Lavapipe then compiles a kernel in a third of the time, and has subgroups of 4.
QUICK_COMPILES = {"GALLIVM_PERF": "nopt", "LP_NATIVE_VECTOR_WIDTH": "128"}
# The last is how the compiler reports a definition that broke a rule of the IR.
BREAKDOWNS = ["internal error", "by signal", "timed out", "Validation Error", "do not fit together"]


def is_breakdown(error):
    """Whether a command crashed, hung or found a bug of its own, which no input excuses."""
    return any(sign in str(error) for sign in BREAKDOWNS)


@functools.cache
def server_of(_process):
    paths = [Path(sys.prefix, "lib", name) for name in LIBRARIES]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    # No kernel comes twice, and those of other tests should stay in the driver's cache.
    variables = os.environ | {"MESA_SHADER_CACHE_DISABLE": "true"}
    return subprocess.Popen(["pumice-resident", *paths], text=True, env=variables, **pipes)


class Resident(Pumice):
    """`variables` go into the environment of each command."""

    def __init__(self, folder, extra_flags=(), seconds=600, variables=None):
        super().__init__(folder, extra_flags, seconds)
        self.variables = variables or {}

    def launch(self, command, variables):
        settings = [f"{name}={value}" for name, value in (variables | self.variables).items()]
        server = server_of(os.getpid())
        print(self.folder, self.seconds, *settings, *command, sep="\t", file=server.stdin)
        server.stdin.flush()
        status = int(server.stdout.readline())
        if status == -signal.SIGALRM:
            raise subprocess.TimeoutExpired(command, self.seconds)
        out, errors = ((self.folder / x).read_text(errors="replace") for x in ("stdout", "stderr"))
        errors += f"ended by signal {-status}\n" * (status < 0)
        return subprocess.CompletedProcess(command, status, out, errors)
