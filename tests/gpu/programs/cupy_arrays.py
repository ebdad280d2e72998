"""Computes with and without CuPy's own pool, then holds 256 MiB until a line arrives on stdin."""

import hashlib
import sys

import cupy
import numpy as np

random = np.random.default_rng(0)
for allocator in (cupy.get_default_memory_pool().malloc, None):
    cupy.cuda.set_allocator(allocator)
    for count in (100, 100_000, 10_000_000):
        host = random.integers(0, 1000, count)
        result = cupy.asnumpy(cupy.asarray(host) * 3 + 1)
        assert (result == host * 3 + 1).all()
        print(count, hashlib.sha256(result.tobytes()).hexdigest())

held = cupy.zeros(256 << 20, dtype=cupy.uint8)
cupy.cuda.Device().synchronize()
print("holding")
sys.stdin.readline()
