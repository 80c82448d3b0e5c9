"""Times torch.distributed over shmcoll and over Gloo, in turns: python torch_backends.py [RANKS]"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

import shmcoll.torch  # noqa: F401

SIZES = [8 << 10, 32 << 10, 128 << 10, 512 << 10, 2 << 20, 8 << 20, 32 << 20]
BATCHES, BATCH_SECONDS = 7, 0.02


def batch_time(call: Callable[[], object], calls: int) -> float:
    """Microseconds a call, on the slowest rank."""
    dist.barrier()
    start = time.perf_counter()
    for _ in range(calls):
        call()
    took = torch.tensor((time.perf_counter() - start) / calls * 1e6)
    dist.all_reduce(took, dist.ReduceOp.MAX)
    return took.item()


def compare(label: str, ours: Callable[[], object], gloos: Callable[[], object]) -> None:
    """Our median batch against Gloo's best."""
    counts = {call: 2 + int(BATCH_SECONDS * 1e6 / min(batch_time(call, 2) for _ in range(3))) for call in (ours, gloos)}
    times = [[batch_time(call, calls) for call, calls in counts.items()] for _ in range(BATCHES)]
    median, best = statistics.median(pair[0] for pair in times), min(pair[1] for pair in times)
    if dist.get_rank() == 0:
        print(f"{label:40}{median:12.1f}{best:12.1f}{best / median:8.1f}", flush=True)


def calls_on(group: Any, whole: torch.Tensor, part: torch.Tensor) -> dict[str, Callable[[], object]]:
    rank = dist.get_rank()
    return {
        "allreduce": lambda: dist.all_reduce(whole, group=group),
        "allgather": lambda: dist.all_gather_single(whole, part, group=group),
        "reduce_scatter": lambda: dist.reduce_scatter_single(part, whole, group=group),
        "send": lambda: dist.send(whole, 1, group) if rank == 0 else rank == 1 and dist.recv(whole, 0, group),
    }


def training_step(group: Any) -> Callable[[], object]:
    model = torch.nn.Sequential(*(torch.nn.Linear(1024, 1024) for _ in range(8)))
    parallel = torch.nn.parallel.DistributedDataParallel(model, process_group=group)
    batch = torch.randn(32, 1024)
    return lambda: parallel(batch).sum().backward()


def run(rank: int, size: int, folder: str) -> None:
    torch.set_num_threads(1)
    dist.init_process_group("shmcoll", f"file://{folder}/store", world_size=size, rank=rank)
    gloo = dist.new_group(backend="gloo")
    if rank == 0:
        print(f"{'microseconds':40}{'shmcoll':>12}{'Gloo':>12}{'ratio':>8}")
    for dtype in torch.bfloat16, torch.float32:
        for nbytes in SIZES:
            part = torch.zeros(nbytes // size // dtype.itemsize, dtype=dtype)
            whole = part.repeat(size)
            for name, call in calls_on(None, whole, part).items():
                compare(f"{name} {dtype} {nbytes >> 10} KiB", call, calls_on(gloo, whole, part)[name])
    compare("DDP step, 32 MiB of gradients", training_step(None), training_step(gloo))
    dist.destroy_process_group()


if __name__ == "__main__":
    ranks = int(sys.argv[1]) if sys.argv[1:] else 2
    with tempfile.TemporaryDirectory() as meeting:
        torch.multiprocessing.start_processes(run, (ranks, meeting), ranks)  # type: ignore[attr-defined,no-untyped-call]
