"""The torch.distributed backend, against what one process computes."""

import copy
import os
import signal
import subprocess
import sys
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from ranks import run_ranks
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import powerSGD_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.testing import assert_close

import shmcoll.torch


def in_group(size, play, folder, killed=(), seconds=100, prepare=lambda rank: None):
    def joined(name, rank, size):
        torch.set_num_threads(1)
        torch.manual_seed(0)
        prepare(rank)
        timeout = timedelta(seconds=seconds)
        dist.init_process_group("shmcoll", f"file://{folder}/store", timeout, size, rank)
        play(rank, size)
        if dist.is_initialized():
            dist.destroy_process_group()

    run_ranks(size, joined, killed)


def collectives(rank, size):
    for dtype in torch.bfloat16, torch.int64, torch.complex64:
        for strided in False, True:
            for starts in False, True:
                each_collective(rank, size, dtype, strided, starts)


def each_collective(rank, size, dtype, strided, starts):
    data = torch.randint(8, (size, size, 5, 700)).to(dtype)
    total = data.sum(0)

    def place(tensor):
        return tensor.mT.contiguous().mT if strided else tensor.clone()

    def call(function, *arguments, **keywords):
        work = function(*arguments, **keywords, async_op=starts)
        assert not starts or work.wait() is not False

    own, blank = data[rank], torch.zeros_like(data[0])
    call(dist.all_reduce, out := place(own))
    assert_close(out, total)
    call(dist.broadcast, out := place(own), 1)
    assert_close(out, data[1])
    call(dist.all_gather, outs := [place(block) for block in blank], place(own[0]))
    assert_close(torch.stack(outs), data[:, 0])
    call(dist.all_gather_into_tensor, out := place(blank), place(own[0]))
    assert_close(out, data[:, 0])
    call(dist.gather, place(own[1]), outs if rank == 1 else None, 1)
    assert_close(torch.stack(outs), data[:, 1 if rank == 1 else 0])
    call(dist.scatter, out := place(blank[0]), [place(block) for block in own] if rank == 0 else None, 0)
    assert_close(out, data[0, rank])
    call(dist.all_to_all, outs, [place(block) for block in own])
    assert_close(torch.stack(outs), data[:, rank])
    call(dist.all_to_all_single, out := place(blank), place(own))
    assert_close(out, data[:, rank])
    call(dist.reduce, out := place(own), 1)
    assert_close(out, total if rank == 1 else own)
    call(dist.reduce_scatter_tensor, out := place(blank[0]), place(own))
    assert_close(out, total[rank])
    call(dist.reduce_scatter, out := place(blank[0]), [place(block) for block in own])
    assert_close(out, total[rank])
    call(dist.all_reduce_coalesced, outs := [place(block) for block in own])
    assert_close(torch.stack(outs), total)
    sent = dist.isend(place(own), (rank + 1) % size, tag=3)
    assert dist.recv(out := place(blank), tag=3) == (rank - 1) % size and sent.wait()
    assert_close(out, data[rank - 1])


def other_forms(rank, size):
    x = torch.full((size, 3), rank + 1.0)
    total = torch.full_like(x, size * (size + 1) / 2)
    assert_close(dist.all_reduce(x.clone(), async_op=True).get_future().wait()[0], total)
    assert_close(functional.all_reduce(x, "avg", dist.group.WORLD) + 0, total / size)
    assert_close(functional.reduce_scatter_tensor(x, "sum", 0, dist.group.WORLD) + 0, total[:1])
    with dist._coalescing_manager(device=torch.device("cpu"), async_ops=True) as manager:
        dist.all_gather_into_tensor(first := torch.empty(size), x[0, :1])
        dist.all_gather_into_tensor(second := torch.empty(size), -x[0, :1])
    manager.wait()
    assert first.tolist() == (-second).tolist() == list(range(1, size + 1))
    dist.all_reduce(sparse := torch.eye(size)[rank].to_sparse())
    assert_close(sparse.to_dense(), torch.ones(size))
    dist.all_gather_object(objects := [None] * size, {"rank": "x" * rank})
    assert objects == [{"rank": "x" * peer} for peer in range(size)]
    dist.broadcast_object_list(objects := [rank], 1)
    assert objects == [1]
    odd = dist.new_group(list(range(1, size, 2)))
    if rank % 2:
        dist.all_reduce(x, dist.ReduceOp.MAX, group=odd)
        assert x[0, 0] == size - size % 2 and isinstance(odd, shmcoll.torch.ProcessGroupShmcoll)


def calls_that_are_not_waited_for(rank, size):
    if rank:
        time.sleep(0.05)
    first, second = (dist.all_reduce(torch.ones(1), async_op=True).get_future() for _ in range(2))
    assert first.then(lambda done: done.value()[0] + second.wait()[0]).wait() == 2 * size
    dist.all_reduce(strided := torch.ones(2, 3).t(), async_op=True)
    dist.barrier()
    assert strided.sum() == 6 * size and strided._version == 0
    work = dist.all_reduce(long := torch.ones(1 << 22), async_op=True)
    assert rank == 0 or (work.wait() and long[-1] == size)


def model_and_batch(size):
    layers = [nn.Sequential(nn.Linear(24, 600), nn.Tanh(), nn.Linear(600, 24)) for _ in range(size)]
    return nn.Sequential(*layers).double(), torch.randn(8 * size, 24).double()


def train(model, batches):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for batch in batches:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
    return [getattr(each, "full_tensor", each.detach)() for each in model.parameters()]


def data_parallel(rank, size):
    model, batch = model_and_batch(size)
    expected = train(copy.deepcopy(model), [batch] * 3)
    own = batch.chunk(size)[rank]
    loader = torch.utils.data.DataLoader([own] * 3, None, num_workers=1, multiprocessing_context="fork")
    assert_close(train(nn.parallel.DistributedDataParallel(copy.deepcopy(model), bucket_cap_mb=0.1), loader), expected)

    compressed = nn.parallel.DistributedDataParallel(copy.deepcopy(model))  # its callbacks wait for futures
    compressed.register_comm_hook(powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2), powerSGD_hook.powerSGD_hook)
    last = train(compressed, [own] * 4)[0]
    dist.all_reduce(largest := last.clone(), dist.ReduceOp.MAX)
    assert torch.equal(largest, last)

    mesh = init_device_mesh("cpu", (size,))
    for part in *model, model:
        fully_shard(part, mesh=mesh)
    assert_close(train(model, [own] * 3), expected)


def tensor_parallel(rank, size):
    model, batch = model_and_batch(size)
    expected = train(copy.deepcopy(model), [batch] * 3)
    for layer in model:
        parallelize_module(layer, init_device_mesh("cpu", (size,)), {"0": ColwiseParallel(), "2": RowwiseParallel()})
    assert_close(train(model, [batch] * 3), expected)


def pipeline(rank, size):
    model, batch = model_and_batch(size)
    whole = copy.deepcopy(model)
    nn.functional.mse_loss(whole(batch), batch).backward()
    schedule = Schedule1F1B(PipelineStage(model[rank], rank, size, torch.device("cpu")), 4, nn.functional.mse_loss)
    schedule.step(*[batch][: rank == 0], target=batch if rank == size - 1 else None)
    assert_close([each.grad for each in model[rank].parameters()], [each.grad for each in whole[rank].parameters()])


@pytest.mark.parametrize("size", [2, 3, 4])
@pytest.mark.parametrize(
    "play", [collectives, other_forms, calls_that_are_not_waited_for, data_parallel, tensor_parallel, pipeline]
)
def test_against_one_process(play, size, tmp_path):
    def checked(rank, size):
        assert isinstance(dist.group.WORLD, shmcoll.torch.ProcessGroupShmcoll)
        play(rank, size)

    in_group(size, checked, tmp_path)


def test_a_death_reaches_calls_futures_and_ddp(tmp_path):
    def play(rank, size):
        model = nn.parallel.DistributedDataParallel(nn.Linear(2, 2))
        loss = model(torch.ones(2)).sum()
        dist.barrier(dist.new_group(backend="gloo"))
        if rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        for call in loss.backward, dist.barrier, lambda: dist.recv(torch.ones(1)):
            with pytest.raises(RuntimeError, match="rank 1 .* died"):
                call()

    in_group(3, play, tmp_path, killed=[1])


def test_timeouts_and_abort(tmp_path):
    def play(rank, size):
        hasty, doomed = dist.new_group(timeout=timedelta(seconds=2)), dist.new_group()
        dist.barrier()
        if rank == 0:
            work = dist.all_reduce(torch.ones(1), group=hasty, async_op=True)
            with pytest.raises(TimeoutError, match="still active"):
                work.wait(timedelta(milliseconds=10))
            with pytest.raises(RuntimeError, match="timeout of 2 s, waiting for world rank 1 in allreduce"):
                work.get_future().wait()
            dist.distributed_c10d._abort_process_group(doomed)
        else:
            with pytest.raises(RuntimeError, match="rank 0 revoked"):
                dist.barrier(doomed)

    in_group(2, play, tmp_path)


def test_a_group_across_hosts_goes_through_gloo(tmp_path):
    def two_hosts(rank):
        shmcoll.torch._host = lambda: str(rank // 2)

    def play(rank, size):
        near = dist.new_group([0, 1])
        dist.all_reduce(x := torch.ones(1))
        assert x == 3 and not isinstance(dist.group.WORLD, shmcoll.torch.ProcessGroupShmcoll)
        assert rank == 2 or isinstance(near, shmcoll.torch.ProcessGroupShmcoll)

    in_group(3, play, tmp_path, prepare=two_hosts)


def test_example():
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    output = subprocess.run(
        [*torchrun, "examples/python/tensor_parallel.py"], check=True, capture_output=True, text=True
    )
    assert "2 ranks agree with one" in output.stdout
