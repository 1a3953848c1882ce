"""Runs each `*.test` file's RUN lines. `lit test/lit` uses `build/` and the active environment."""

import os
import sys
from pathlib import Path

import lit.formats

tests = Path(__file__).parent
build = Path(lit_config.params.get("build", tests.parent.parent / "build"))
llvm = Path(lit_config.params.get("llvm", sys.prefix))

config.name = "pumice"
config.suffixes = [".test"]
config.excludes = ["Inputs"]
config.test_format = lit.formats.ShTest()
config.test_source_root = str(tests)
config.test_exec_root = str(build / "test" / "lit")
folders = [build / "bin", llvm / "libexec" / "llvm", llvm / "bin", config.environment["PATH"]]
config.environment["PATH"] = os.pathsep.join(map(str, folders))

# Every graph that a test prints must read back the same.
config.substitutions.append((r"\bpumice-opt ", "pumice-opt --round-trip "))
