"""Uses the feature of PyTorch that its argument names, and prints the results."""

import sys
import tempfile
from collections.abc import Callable
from multiprocessing.connection import Connection

import torch
from torch import distributed, multiprocessing


def graph() -> None:
    """Captures work that allocates, and replays it on new inputs."""
    source = torch.zeros(1 << 20, dtype=torch.int64, device="cuda")
    (source * 3 + 1).cumsum(0)
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        result = (source * 3 + 1).cumsum(0)
    for value in range(4):
        source.fill_(value)
        captured.replay()
        assert result[-1].item() == (3 * value + 1) << 20
        print("replay", result.sum().item())


def _double(pipe: Connection) -> None:
    tensors = pipe.recv()
    sums = [tensor.sum().item() for tensor in tensors]
    for index in range(len(tensors)):
        tensors[index] *= 2
    torch.cuda.synchronize()
    tensors.clear()
    pipe.send(sums)


def sharing() -> None:
    """Shares a small and a large tensor with a child, which reads and changes them."""
    # The fork comes before any use of CUDA, and spares the child its own import of PyTorch.
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=_double, args=(theirs,))
    child.start()
    theirs.close()
    tensors = [torch.arange(count, device="cuda") for count in (1000, 8 << 20)]
    before = [tensor.sum().item() for tensor in tensors]
    ours.send(tensors)
    assert ours.recv() == before
    child.join()
    after = [tensor.sum().item() for tensor in tensors]
    assert child.exitcode == 0 and after == [2 * total for total in before]
    print("shared", before, after)


def loader() -> None:
    """Feeds pinned batches from workers that are forked after CUDA has started."""
    total = torch.zeros((), dtype=torch.int64, device="cuda")
    rows = torch.utils.data.TensorDataset(torch.arange(512 * 4096).reshape(512, 4096))
    batches = torch.utils.data.DataLoader(rows, batch_size=32, num_workers=2, pin_memory=True)
    for epoch in range(2):
        for (batch,) in batches:
            assert batch.is_pinned()
            total += batch.cuda(non_blocking=True).sum()
        print("epoch", epoch, total.item())


def nccl() -> None:
    """Runs collectives in a group of one, which still sets up NCCL's buffers."""
    with tempfile.TemporaryDirectory() as folder:
        device = torch.device("cuda", 0)
        distributed.init_process_group(
            "nccl", init_method=f"file://{folder}/store", rank=0, world_size=1, device_id=device
        )
        values = torch.arange(4 << 20, device=device)
        gathered = torch.empty_like(values)
        distributed.all_reduce(values)
        distributed.all_gather_into_tensor(gathered, values)
        print("reduced", values.sum().item(), gathered.sum().item())
        distributed.destroy_process_group()


FEATURES: list[Callable[[], None]] = [graph, sharing, loader, nccl]

if __name__ == "__main__":
    {feature.__name__: feature for feature in FEATURES}[sys.argv[1]]()
