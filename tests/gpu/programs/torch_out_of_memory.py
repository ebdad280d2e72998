"""Fills the card with tensors (at most 3 GiB), catches the error, frees them and carries on."""

import torch

print("total", torch.cuda.mem_get_info()[1])
# Kernels load on first use, and there will be no room for that later.
torch.ones(1, device="cuda").sum().item()
tensors: list[torch.Tensor] = []
try:
    while len(tensors) < 48:
        tensors.append(torch.ones(16 << 20, device="cuda"))
    print("outcome never refused")
except torch.OutOfMemoryError:
    print("outcome OutOfMemoryError")
print("taken", sum(tensor.nbytes for tensor in tensors))
tensors.clear()
print("sum", int(torch.ones(256 << 20, device="cuda").sum().item()))
