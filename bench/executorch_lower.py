"""Lowers an archive with ExecuTorch's Vulkan backend. Imports and loading are not timed."""

import importlib.metadata
import json
import sys
import time

import torch
from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner
from executorch.exir import to_edge_transform_and_lower

exported = torch.export.load(sys.argv[1])
start, cpu_start = time.perf_counter(), time.process_time()
program = to_edge_transform_and_lower(exported, partitioner=[VulkanPartitioner()]).to_executorch()
bytes(program.buffer)
times = {"seconds": time.perf_counter() - start, "cpu_seconds": time.process_time() - cpu_start}
print(json.dumps(times | {"version": f"ExecuTorch {importlib.metadata.version('executorch')}"}))
