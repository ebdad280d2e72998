"""An ordinary dpctl script: it checks a copy, then takes device memory until there is no more.

    python fill_the_card.py [--leak] [--pause]

--leak forgets one small array, and --pause waits for a line while the card is full.
docs/oneapi.md shows how to run it with no Intel GPU.
"""

import contextlib
import ctypes
import os
import sys

import dpctl
from dpctl.memory import MemoryUSMDevice, USMAllocationError

MIB = 1 << 20


def copies_correctly(queue: dpctl.SyclQueue) -> bool:
    sent = os.urandom(8 * MIB)
    array = MemoryUSMDevice(len(sent), queue=queue)
    array.copy_from_host(sent)
    return bool(array.tobytes() == sent)


def main() -> None:
    queue = dpctl.SyclQueue("level_zero:gpu")
    print(f"{queue.sycl_device.name} has {queue.sycl_device.global_mem_size // MIB} MiB")

    if not copies_correctly(queue):
        sys.exit("8 MiB could not be copied to the device and back")
    print("8 MiB came back unchanged")

    blocks = []
    with contextlib.suppress(USMAllocationError):
        while True:
            blocks.append(MemoryUSMDevice(64 * MIB, queue=queue))
    print(f"out of memory after {len(blocks) * 64} MiB", flush=True)
    if "--pause" in sys.argv:
        sys.stdin.readline()
    blocks.clear()

    totals = MemoryUSMDevice(1000, queue=queue)  # what --leak forgets
    if "--leak" in sys.argv:
        # The mistake of an extension module that takes a reference and never drops it.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(totals))


if __name__ == "__main__":
    main()
