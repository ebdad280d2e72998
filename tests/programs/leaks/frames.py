"""Leaks through ctypes, which releases the GIL, from each sort of frame that CPython has."""

import ctypes
import os
import threading
from collections.abc import Iterator

cuda = ctypes.CDLL("libcuda.so.1")
context = ctypes.c_void_p()
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0


def take(size: int) -> None:
    """Allocates and forgets."""
    block = ctypes.byref(ctypes.c_uint64())
    assert cuda.cuCtxSetCurrent(context) == 0
    assert cuda.cuMemAlloc_v2(block, ctypes.c_size_t(size)) == 0  # site: take


def generate() -> Iterator[None]:
    """Allocates after it is resumed."""
    yield
    take(1001)  # site: generator


class Constructed:
    """Allocates in a frame that C code called."""

    def __init__(self) -> None:
        take(1002)  # site: constructor


def work() -> None:
    """Allocates while the main thread spins with the GIL."""
    take(1003)  # site: thread


list(generate())
Constructed()  # site: module
worker = threading.Thread(target=work)
worker.start()
while worker.is_alive():
    pass
# Each code object is freed before the next is made, and so gets the same address.
for size, name in [(1004, "größe.py"), (1005, "大小.py"), (1006, "size.py")]:
    exec(compile(f"\n\ntake({size})", os.path.join("cells", name), "exec"))
