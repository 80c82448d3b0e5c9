"""The package without PyTorch."""

import array
import functools
import gc
import os
import signal
import subprocess
import sys
import threading
import time
import weakref

import numpy as np
import pytest
from ranks import run_ranks

import shmcoll

OPS = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum, "bxor": np.bitwise_xor}
DTYPES = ["?", "i1", "u2", "i4", "u8", "f2", "f4", "f8", "g", "c8", "c16"]


def on_ranks(size, killed=(), **options):
    def decorate(play):
        def joined(name, rank, size):
            with shmcoll.join(name, rank, size, **options) as comm:
                play(comm)

        return lambda: run_ranks(size, joined, killed)

    return decorate


def random_call(comm, random):
    """All ranks draw the same numbers. Values are small, so that every order of folding is exact."""
    rank, size = comm.rank, comm.size
    dtype = np.dtype(random.choice(DTYPES))
    count = int(random.integers(random.choice([3, 300, 30000])))
    root, starts = int(random.integers(size)), random.integers(2)
    op = str(random.choice(list(OPS)[: {"c": 2, "f": 4}.get(dtype.kind, 5)]))
    data = random.integers(3, size=(size, size, count)).astype(dtype)
    lengths = random.integers(count + 1, size=(size, size))
    folds = list(functools.reduce(lambda done, each: [*done, OPS[op](done[-1], each)], data[1:], [data[0]]))

    def call(name, *arguments, **keywords):
        result = getattr(comm, "i" * starts + name)(*arguments, **keywords)
        return result.wait() if starts else result

    own, out, one = data[rank], np.ones_like(data[0]), np.ones(count, dtype)
    call("allreduce", own, out, op)
    assert np.array_equal(out, folds[-1])
    call("scan", out := own.copy(), op=op)
    assert np.array_equal(out, folds[rank])
    call("exscan", own, out, op=op)
    assert rank == 0 or np.array_equal(out, folds[rank - 1])
    call("reduce", out := own.copy(), op=op, root=root)
    assert np.array_equal(out, folds[-1] if rank == root else own)
    call("reduce_scatter", own, one, op)
    assert np.array_equal(one, folds[-1][rank])
    call("reduce_scatter", out := own.copy(), out[rank], op)
    assert np.array_equal(out[rank], folds[-1][rank])
    call("reduce_scatter", own.ravel()[: lengths[0].sum()], one[: lengths[0, rank]], op, counts=lengths[0])
    assert np.array_equal(one[: lengths[0, rank]], folds[-1].ravel()[lengths[0, :rank].sum() :][: lengths[0, rank]])
    call("bcast", out := own.copy(), root)
    assert np.array_equal(out, data[root])
    call("allgather", own[0], out)
    assert np.array_equal(out, data[:, 0])
    call("allgather", (out := own.copy())[rank], out)
    assert all(np.array_equal(out[peer], data[peer, peer]) for peer in range(size))
    call("gather", own[1 % size], out if rank == root else None, root)
    assert rank != root or np.array_equal(out, data[:, 1 % size])
    call("scatter", list(own) if rank == root else None, one, root=root)
    assert np.array_equal(one, data[root, rank])
    call("alltoall", out := own.copy(), out)
    assert np.array_equal(out, data[:, rank])
    blocks = [np.ones(length, dtype) for length in lengths[:, rank]]
    call("alltoall", [own[peer, : lengths[rank, peer]] for peer in range(size)], blocks)
    assert all(np.array_equal(block, data[peer, rank, : len(block)]) for peer, block in enumerate(blocks))
    blocks = [np.ones(length, dtype) for length in lengths[0]]
    call("allgather", own[0, : lengths[0, rank]], blocks)
    assert all(np.array_equal(block, data[peer, 0, : len(block)]) for peer, block in enumerate(blocks))
    sent = comm.isend(own, (rank + 1) % size, tag=count)
    assert call("recv", out, tag=count) == ((rank - 1) % size, count, own.nbytes)
    assert np.array_equal(out, data[rank - 1]) and sent.wait() is None
    call("barrier")


@pytest.mark.parametrize("size", [1, 2, 3, 5])
def test_random_calls(size):
    @on_ranks(size, overlap=size == 3)
    def play(comm):
        random = np.random.default_rng(size)
        for _ in range(100):
            random_call(comm, random)

    play()


@on_ranks(2)
def test_other_buffers(comm):
    numbers = array.array("d", [1.5, comm.rank])
    comm.allreduce(numbers)
    assert list(numbers) == [3, 1]
    comm.allgather(b"ab" if comm.rank else b"cd", text := bytearray(4))
    assert text == b"cdab"
    comm.bcast(dates := np.array([f"202{comm.rank}-01-01"], "M8[D]"), 1)
    assert str(dates[0]) == "2021-01-01"
    comm.allreduce(scalar := np.array(1.0 + comm.rank), op="AVG")
    assert scalar == 1.5


@on_ranks(2)
def test_bad_arguments_lose_nothing(comm):
    x = np.ones(4)
    frozen = np.frombuffer(bytes(32))
    for error, text, call in [
        (shmcoll.LayoutError, "not C-contiguous", lambda: comm.allreduce(x[::2])),
        (shmcoll.LayoutError, "overlap", lambda: comm.allreduce(x[:3], x[1:])),
        (ValueError, "read-only", lambda: comm.allreduce(frozen)),
        (ValueError, "Python objects", lambda: comm.bcast(np.array([None]))),
        (ValueError, "not reduced", lambda: comm.allreduce(x.astype(">f8"))),
        (ValueError, "SHMCOLL_DOUBLE but out of SHMCOLL_INT64", lambda: comm.allreduce(x, x.astype(int))),
        (ValueError, "32 bytes in data but 16", lambda: comm.allgather(x, np.ones(4))),
        (ValueError, "equal blocks", lambda: comm.alltoall(x[:3], np.ones(3))),
        (ValueError, "1 buffers for 2", lambda: comm.allgather(x, [x])),
        (ValueError, "add up", lambda: comm.reduce_scatter(x, np.ones(2), counts=[-2, 6])),
        (ValueError, "'mean' is not one of", lambda: comm.allreduce(x, op="mean")),
        (ValueError, "SHMCOLL_BXOR does not apply", lambda: comm.allreduce(x, op="bxor")),
        (ValueError, "root 2", lambda: comm.bcast(x, 2)),
        (ValueError, "NAME=VALUE", lambda: shmcoll.init(colour=1)),
        (TypeError, "is a int", lambda: comm.allreduce(3)),
        (TypeError, "one array", lambda: comm.allreduce([x, x])),
        (TypeError, "needs out", lambda: comm.allgather(x)),
        (TypeError, "'root'", lambda: comm.allreduce(x, root=0)),
        (TypeError, "too many", lambda: comm.barrier(1)),
    ]:
        with pytest.raises(error, match=text):
            call()
    comm.allreduce(frozen, x)
    assert not x.any()


@on_ranks(3, killed=[1])
def test_survivors_go_on(comm):
    if comm.rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    with pytest.raises(shmcoll.RankFailedError, match=r"rank 1 \(world rank 1, pid \d+\) died"):
        comm.recv(np.ones(1), source=1)
    assert comm.failed() == [1]
    comm.shrink().allreduce(x := np.ones(1))
    assert x == 2


@on_ranks(2)
def test_ctrl_c_and_timeouts(comm):
    side, other = comm.dup(), comm.split(0)
    if comm.rank == 0:
        request = side.iallreduce(x := np.ones(1))
        with pytest.raises(TimeoutError):
            request.wait(timeout=0.01)
        for call in request.wait, comm.barrier, lambda: shmcoll.join("nobody", 1, 2):
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()  # it needs the GIL
            with pytest.raises(KeyboardInterrupt):
                call()
    other.barrier()
    if comm.rank == 1:
        request = side.iallreduce(x := np.ones(1))
        with pytest.raises(shmcoll.RevokedError, match="rank 0 was interrupted"):
            comm.barrier()
    request.wait()
    assert x == 2


@on_ranks(2)
def test_a_dropped_request_keeps_its_buffer_until_it_ends(comm):
    x = np.full(1 << 20, comm.rank)
    reference, called = weakref.ref(x), threading.Event()
    if comm.rank == 0:
        comm.isend(x, 1)
        del x
        gc.collect()
        assert reference() is not None
    comm.barrier()
    if comm.rank == 1:
        comm.irecv(x).add_done_callback(lambda request: request.wait().source == 0 and called.set())
        assert called.wait(60) and not x.any()
        del x
    while reference() is not None:
        time.sleep(0.001)


@on_ranks(2)
def test_closing_ends_other_threads_calls(comm):
    if comm.rank == 0:
        pending = comm.irecv(np.ones(1), source=0)
        threading.Timer(0.05, comm.close).start()
    with pytest.raises(shmcoll.Error):
        comm.barrier() if comm.rank == 0 else comm.recv(np.ones(1))
    if comm.rank == 0:
        with pytest.raises(shmcoll.RevokedError, match="closed"):
            pending.wait()
        with pytest.raises(ValueError, match="closed"):
            comm.barrier()


@on_ranks(2)
def test_threads_share_a_communicator(comm):
    def exchange(tag):
        for i in range(200):
            sent = comm.isend(np.full(5000 * tag, i), 1 - comm.rank, tag)
            comm.recv(got := np.empty(5000 * tag, int), tag=tag)
            totals[tag] += got[-1]
            sent.wait()

    totals = dict.fromkeys([1, 2, 3], 0)
    threads = [threading.Thread(target=exchange, args=(tag,)) for tag in totals]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert set(totals.values()) == {sum(range(200))}


@on_ranks(2)
def test_a_forked_child_is_refused(comm):
    request = comm.irecv(x := np.zeros(1))
    if os.fork() == 0:
        with pytest.raises(ValueError, match="forked child"):
            comm.barrier()
        del request
        comm.close()
        os._exit(0)
    assert os.wait()[1] == 0
    comm.send(np.ones(1), 1 - comm.rank)
    assert request.wait().nbytes == 8 and x == 1


@on_ranks(1)
def test_a_callback_may_wait_while_the_job_closes(comm):
    first, second, errors = comm.irecv(bytearray(1)), comm.irecv(bytearray(1)), []
    first.add_done_callback(lambda _: errors.append(pytest.raises(shmcoll.RevokedError, second.wait)))
    comm.close()
    assert len(errors) == 1


def test_a_worker_that_never_closes_has_left():
    def play(name, rank, size):
        play.comm = shmcoll.join(name, rank, size)
        if rank:
            with pytest.raises(shmcoll.RankFailedError, match="left the job"):
                play.comm.barrier()

    run_ranks(2, play)


def test_it_stands_alone():
    script = "import shmcoll, sys; assert not {'torch', 'numpy'} & {*sys.modules}; shmcoll.init().irecv(bytearray(1))"
    subprocess.run([sys.executable, "-c", script], check=True)
    needs = subprocess.run(["ldd", shmcoll._core.__file__], check=True, capture_output=True, text=True).stdout
    assert "libc." in needs and not any(name in needs for name in ["numa", "hwloc", "mpi", "libshmcoll"])


def test_example():
    output = subprocess.run([sys.executable, "examples/python/kmeans.py"], check=True, capture_output=True, text=True)
    assert "4 ranks found the centres -5.0 0.0 5.0" in output.stdout
