"""Prints what cuda-bindings sees of device, pinned, mapped and shared memory."""

import ctypes
import subprocess
import sys
from typing import Any

from cuda.bindings import driver


def must(answer: tuple[Any, ...]) -> Any:
    """The values of a call that has to work."""
    status, *values = answer
    assert status == driver.CUresult.CUDA_SUCCESS, status
    return values[0] if len(values) == 1 else values


def query(name: str, pointer: int) -> int | str:
    """One attribute of a pointer, or the name of the error."""
    attribute = getattr(driver.CUpointer_attribute, f"CU_POINTER_ATTRIBUTE_{name}")
    status, value = driver.cuPointerGetAttribute(attribute, pointer)
    return status.name if int(status) else int(value)


def describe(label: str, start: int, size: int, context: int) -> None:
    """Prints the attributes of a block's last byte, with addresses relative to its start."""
    last = start + size - 1
    names = ("MEMORY_TYPE", "RANGE_SIZE", "IS_MANAGED", "IS_LEGACY_CUDA_IPC_CAPABLE", "SYNC_MEMOPS")
    print(label, size, {name: query(name, last) for name in names})
    print(label, size, "starts right:", query("RANGE_START_ADDR", last) == start)
    print(label, size, "in our context:", query("CONTEXT", last) == context)


def read(pointer: Any) -> bytes:
    """Four bytes of device memory."""
    buffer = ctypes.create_string_buffer(4)
    must(driver.cuMemcpyDtoH(ctypes.addressof(buffer), pointer, 4))
    return buffer.raw


def overwrite_shared(encoded: str) -> None:
    """In the child: reads the parent's block and overwrites its start."""
    handle = driver.CUipcMemHandle()
    ctypes.memmove(handle.getPtr(), bytes.fromhex(encoded), 64)
    block = must(driver.cuIpcOpenMemHandle(handle, 1))
    print("child read", read(block))
    must(driver.cuMemsetD8(block, ord("c"), 4))
    must(driver.cuCtxSynchronize())
    must(driver.cuIpcCloseMemHandle(block))


def inspect(context: int) -> None:
    """In the parent."""
    for size in (1, 1000, 3 << 20, 64 << 20):
        block = int(must(driver.cuMemAlloc(size)))
        describe("device", block, size, context)
        base, length = must(driver.cuMemGetAddressRange(block + size // 2))
        print("range", int(base) - block, length)
        must(driver.cuMemFree(block))
        print("freed", query("MEMORY_TYPE", block), driver.cuMemFree(block)[0].name)

    for flags in (0, driver.CU_MEMHOSTALLOC_PORTABLE, driver.CU_MEMHOSTALLOC_DEVICEMAP):
        host = int(must(driver.cuMemHostAlloc(5000, flags)))
        describe(f"pinned with flags {flags}", host, 5000, context)
        must(driver.cuMemsetD8(must(driver.cuMemHostGetDevicePointer(host, 0)), ord("m"), 5000))
        must(driver.cuCtxSynchronize())
        print("flags", must(driver.cuMemHostGetFlags(host)), ctypes.string_at(host + 4996, 4))
        must(driver.cuMemFreeHost(host))

    shared = [must(driver.cuMemAlloc(4096)) for _ in range(2)][1]
    must(driver.cuMemsetD8(shared, ord("p"), 4096))
    must(driver.cuCtxSynchronize())
    handle = must(driver.cuIpcGetMemHandle(shared))
    sys.stdout.flush()
    encoded = ctypes.string_at(handle.getPtr(), 64).hex()
    subprocess.run([sys.executable, __file__, encoded], check=True)
    assert read(shared) == b"cccc"
    print("child wrote", read(shared), "and left", read(int(shared) + 4))


must(driver.cuInit(0))
primary = must(driver.cuDevicePrimaryCtxRetain(0))
must(driver.cuCtxSetCurrent(primary))
if len(sys.argv) > 1:
    overwrite_shared(sys.argv[1])
else:
    inspect(int(primary))
