"""Trains a small network, then holds 256 MiB until a line arrives on stdin."""

import sys

import torch

torch.manual_seed(0)
model = torch.nn.Sequential(
    torch.nn.Linear(256, 1024), torch.nn.GELU(), torch.nn.LayerNorm(1024), torch.nn.Linear(1024, 8)
).cuda()
for step in range(8):
    # Batches differ in size, and the cache is emptied, so that blocks pass through the driver.
    batch = torch.randn(512 * (step % 3 + 1) ** 2, 256).cuda()
    loss = torch.nn.functional.mse_loss(model(batch), batch[:, :8])
    model.zero_grad()
    loss.backward()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter -= 0.01 * parameter.grad
    print("loss", loss.item().hex())
    torch.cuda.empty_cache()

held = torch.ones(64 << 20, device="cuda")
torch.cuda.synchronize()
print("holding")
sys.stdin.readline()
