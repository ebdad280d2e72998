"""For each line on stdin, prints the first card as nvidia-ml-py sees it, in JSON."""

import json
import sys

import pynvml

pynvml.nvmlInit()
uuid = pynvml.nvmlDeviceGetUUID(pynvml.nvmlDeviceGetHandleByIndex(0))
card = pynvml.nvmlDeviceGetHandleByUUID(uuid)
for _ in sys.stdin:
    first = pynvml.nvmlDeviceGetMemoryInfo(card)
    second = pynvml.nvmlDeviceGetMemoryInfo(card, pynvml.nvmlMemory_v2)
    processes = pynvml.nvmlDeviceGetComputeRunningProcesses(card)
    answer = {
        "total": first.total,
        "used": first.used,
        "free": second.free,
        "processes": {process.pid: process.usedGpuMemory for process in processes},
    }
    print(json.dumps(answer), flush=True)
