"""Leaks through cuda-bindings, or with an argument frees what it took."""

import sys

from cuda.bindings import driver


class Loader:
    """Holds the one line that allocates."""

    def load(self) -> int:
        """Returns a new block."""
        status, block = driver.cuMemAlloc(123_457)  # site: load
        assert status == driver.CUresult.CUDA_SUCCESS, status
        return int(block)


driver.cuInit(0)
driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(0)[1])
# Often enough for the interpreter to specialise the call, which must not split the site.
for _ in range(100):
    loaded = Loader().load()  # site: loop
    if sys.argv[1:]:
        driver.cuMemFree(loaded)
