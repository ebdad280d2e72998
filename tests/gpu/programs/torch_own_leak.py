"""Leaks through ctypes and cuda-bindings beside PyTorch's cache, once from a backward pass."""

import ctypes

import torch
from cuda.bindings import runtime


def leak_in_hook(_gradient: torch.Tensor) -> None:
    """Runs on PyTorch's own thread, with its native frames further out on the stack."""
    block, cuda = ctypes.c_uint64(), ctypes.CDLL("libcuda.so.1")
    assert cuda.cuMemAlloc_v2(ctypes.byref(block), ctypes.c_size_t(200_002)) == 0  # site: ctypes


weights = torch.randn(512, 512, device="cuda", requires_grad=True)
weights.register_hook(leak_in_hook)
(weights @ weights).sum().backward()
torch.ones(1024).pin_memory()
assert runtime.cudaMalloc(100_001)[0] == runtime.cudaError_t.cudaSuccess  # site: bindings
