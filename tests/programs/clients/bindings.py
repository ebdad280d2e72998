"""A round trip through cuda-bindings, then blocks of 16 MiB until one is refused."""

import ctypes
from typing import Any

from cuda.bindings import driver

BLOCK = 16 << 20
DATA = bytes(range(256)) * 100


def must(answer: tuple[Any, ...]) -> Any:
    """The last value of a call that has to work."""
    assert answer[0] == driver.CUresult.CUDA_SUCCESS, answer[0]
    return answer[-1]


must(driver.cuInit(0))
must(driver.cuCtxSetCurrent(must(driver.cuDevicePrimaryCtxRetain(0))))
stream = must(driver.cuStreamCreate(0))
plain = must(driver.cuMemAlloc(len(DATA)))
ordered = must(driver.cuMemAllocAsync(len(DATA), stream))
pinned = must(driver.cuMemAllocHost(len(DATA)))
must(driver.cuMemcpyHtoD(plain, DATA, len(DATA)))
must(driver.cuMemcpyDtoDAsync(ordered, plain, len(DATA), stream))
must(driver.cuMemcpyDtoHAsync(pinned, ordered, len(DATA), stream))
must(driver.cuMemFreeAsync(ordered, stream))
must(driver.cuStreamSynchronize(stream))
assert ctypes.string_at(pinned, len(DATA)) == DATA
must(driver.cuMemFree(plain))

blocks = []
while (answer := driver.cuMemAlloc(BLOCK))[0] == driver.CUresult.CUDA_SUCCESS:
    blocks.append(answer[1])
must(driver.cuMemFree(blocks[-1]))
must(driver.cuMemAlloc(BLOCK))
print(f"{must(driver.cuMemGetInfo()) >> 20} MiB, {len(blocks)} blocks, {answer[0].name}")
