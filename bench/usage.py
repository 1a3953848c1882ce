"""Runs a command, then prints its wall time, processor time and peak memory as JSON."""

import json
import resource
import subprocess
import sys
import time

start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
seconds = time.perf_counter() - start
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
times = {"seconds": seconds, "cpu_seconds": usage.ru_utime + usage.ru_stime}
print(json.dumps(times | {"peak_mb": usage.ru_maxrss * 1024 / 1e6}))
