"""What the suites share."""

import json
import statistics
import subprocess
import time
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

Row = dict[str, Any]
SOFTWARE_DEVICES = ("llvmpipe", "swiftshader")


def chosen(names: Iterable[str], wanted: list[str] | None) -> list[str]:
    return [name for name in names if wanted is None or name in wanted]


def row_of(model: str, peer: str, measure: Callable[..., Row], *arguments: Any) -> Row:
    """A peer that fails is recorded as having failed, and the others are still measured."""
    try:
        return {"model": model, "peer": peer, **measure(*arguments)}
    except Exception as error:
        traceback.print_exc()
        return {"model": model, "peer": peer, "failure": type(error).__name__}


def output_of(*command: object) -> str:
    return subprocess.check_output(list(map(str, command)), text=True)


def real_gpu(device: str) -> str:
    if not device or any(name in device.lower() for name in SOFTWARE_DEVICES):
        raise RuntimeError(f"ran on {device or 'the CPU'}, not on a GPU")
    return device


def median_ms(call: Callable[[], object], seconds: float = 0.6) -> float:
    """Calls for about `seconds`. The first third of the calls warm the device up."""
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < 6 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[len(times) // 3 :]) * 1e3


def time_program(pumice: str, program: Path, call: Path) -> Row:
    cache = ["--pipeline-cache", program.with_suffix(".cache")]
    timing = json.loads(output_of(pumice, "bench", program, call, "--json", *cache))
    return {"ms": timing["median_ms"], "device": real_gpu(timing["device"])}
