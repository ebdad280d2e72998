"""Trains until its input closes. It keeps each step's output, unless it is told `mended`."""

import select
import sys

import torch

model = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.ReLU(), torch.nn.Linear(512, 2048))
model.cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
batch = torch.randn(256, 512, device="cuda")
history: list[torch.Tensor | float] = []

while not select.select([sys.stdin], [], [], 0.04)[0]:
    output = model(batch)  # site: forward
    loss = output.square().mean()  # site: loss
    optimizer.zero_grad()
    loss.backward()  # site: backward
    optimizer.step()
    history.append(loss.item() if "mended" in sys.argv else output.detach())
    if len(history) == 3:
        print("training")
