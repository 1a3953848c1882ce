"""Lowers an archive with ExecuTorch's Vulkan backend. Imports and loading are not timed."""

import importlib.metadata
import json
import sys
import time
import traceback

import torch
from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner
from executorch.exir import to_edge_transform_and_lower

exported = torch.export.load(sys.argv[1])
start, cpu_start = time.perf_counter(), time.process_time()
outcome = {"version": f"ExecuTorch {importlib.metadata.version('executorch')}"}
try:
    lowered = to_edge_transform_and_lower(exported, partitioner=[VulkanPartitioner()])
    bytes(lowered.to_executorch().buffer)
except Exception as error:
    # The time until it failed is still a lower bound.
    traceback.print_exc()
    outcome["failure"] = type(error).__name__
times = {"seconds": time.perf_counter() - start, "cpu_seconds": time.process_time() - cpu_start}
print(json.dumps(times | outcome))
