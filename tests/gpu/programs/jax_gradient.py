"""Takes gradient steps, then holds 256 MiB until a line arrives on stdin.

It refuses to start if JAX would reserve more than 8 GiB, so that it is safe beside other tests.
"""

import sys
from typing import Any

import jax
import numpy as np

device = jax.devices("gpu")[0]
limit = device.memory_stats()["bytes_limit"]
print("limit", limit, file=sys.stderr)
if limit > 8 << 30:
    sys.exit("JAX would reserve more than 8 GiB")


def loss(weights: Any, batch: Any) -> Any:
    """The mean square of a layer's output."""
    return (jax.numpy.tanh(batch @ weights) ** 2).mean()


random = np.random.default_rng(0)
weights = random.standard_normal((256, 128), dtype=np.float32) / 16
batch = jax.device_put(random.standard_normal((4096, 256), dtype=np.float32))
step = jax.jit(jax.value_and_grad(loss))
for _ in range(4):
    value, gradient = step(weights, batch)
    weights = weights - np.asarray(gradient)
    print("loss", float(value).hex())

held = jax.device_put(np.ones(64 << 20, dtype=np.float32)).block_until_ready()
print("holding")
sys.stdin.readline()
