"""Prints what Numba sees of device, pinned, mapped and shared arrays."""

import multiprocessing
from multiprocessing.connection import Connection

import numpy as np
from numba import cuda
from numba.cuda.cudadrv import driver


def reverse_shared(pipe: Connection) -> None:
    """In the child: reads the parent's array, and writes it back reversed."""
    with pipe.recv() as array:
        values = array.copy_to_host()
        array.copy_to_device(values[::-1].copy())
        cuda.synchronize()
    pipe.send(int(values.sum()))


def main() -> None:
    """Forks first, since a child cannot use CUDA that its parent has started."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=reverse_shared, args=(theirs,), daemon=True)
    child.start()
    theirs.close()

    arrays = [cuda.to_device(np.arange(count)) for count in (1, 1000, 1000, 3_000_000)]
    for array in arrays:
        start, end = (int(edge) for edge in driver.device_extents(array))
        address = array.__cuda_array_interface__["data"][0]
        print("extent", address - start, end - start, "alignment", address % 512)

    pinned = cuda.pinned_array(1000, dtype=np.int64)
    arrays[1].copy_to_host(pinned)
    print("pinned", pinned.sum())

    for options in ({}, {"portable": True}, {"wc": True}):
        mapped = cuda.mapped_array(1000, dtype=np.uint8, **options)
        mapped[:] = 1
        driver.device_memset(mapped, 2, 500)
        cuda.synchronize()
        print("mapped", options, int(np.asarray(mapped).sum()))

    # A slice travels as its allocation's handle and an offset.
    ours.send(arrays[2][100:200].get_ipc_handle())
    print("child read", ours.recv())
    child.join()
    after = arrays[2].copy_to_host()
    assert child.exitcode == 0 and after[100] == 199
    print("child wrote", after[[99, 100, 199, 200]])


if __name__ == "__main__":
    main()
