"""Halves its batch until it fits on the card. It needs only Python and a CUDA driver.

    vramkeeper run --quota 2GiB -- python3 examples/carry_on_at_the_quota.py

Without a GPU, add --simulate.
"""

import ctypes
import sys

MIB = 1 << 20
OUT_OF_MEMORY = 2


def check(result: int) -> None:
    if result != 0:
        sys.exit(f"CUDA error {result}")


def main() -> None:
    cuda = ctypes.CDLL("libcuda.so.1")
    context, block = ctypes.c_void_p(), ctypes.c_uint64()
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    check(cuda.cuInit(0))
    check(cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0))
    check(cuda.cuCtxSetCurrent(context))
    check(cuda.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)))
    print(f"The card has {total.value // MIB} MiB, of which {free.value // MIB} MiB is free.")

    batch = 8192 * MIB
    while (
        result := cuda.cuMemAlloc_v2(ctypes.byref(block), ctypes.c_size_t(batch))
    ) == OUT_OF_MEMORY:
        print(f"A batch of {batch // MIB} MiB does not fit.")
        batch //= 2
    check(result)
    print(f"A batch of {batch // MIB} MiB fits.")
    check(cuda.cuMemFree_v2(block))


if __name__ == "__main__":
    main()
