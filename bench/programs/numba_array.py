"""A Numba round trip: a 256 MiB array to the device, through a kernel, and into a new array."""

from typing import Any

import numpy
from numba import cuda
from workload import serve, time_once


def double(values: Any) -> None:
    values[cuda.grid(1)] *= 2


def main() -> None:
    # numba-cuda still refers to this alias, which NumPy 2.5 removed.
    vars(numpy).setdefault("row_stack", numpy.vstack)
    kernel = cuda.jit("void(float32[::1])")(double)
    values = numpy.random.default_rng(0).random(1 << 26, dtype=numpy.float32)

    def round_trip() -> float:
        results = []

        def work() -> None:
            on_device = cuda.to_device(values)
            kernel[values.size // 256, 256](on_device)
            results.append(on_device.copy_to_host())

        took = time_once(work)
        if not numpy.array_equal(results[0][::1021], values[::1021] * 2):
            raise SystemExit("wrong result: the array did not come back doubled")
        return took

    serve({"numba_round_trip": round_trip})


if __name__ == "__main__":
    main()
