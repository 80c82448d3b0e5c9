"""A process group whose ranks share a host."""

import contextlib
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C._distributed_c10d import PrefixStore, Store

from .. import ANY, ArgumentError, Comm, Error, LayoutError, Request, join
from .work import DONE, Work, copy_back, plain_copy

_OPS = {
    getattr(dist.ReduceOp, theirs).value: ours
    for theirs, ours in dict(
        SUM="sum", AVG="avg", PRODUCT="prod", MIN="min", MAX="max", BAND="band", BOR="bor", BXOR="bxor"
    ).items()
}
_LONGEST_JOIN, _LONGEST_CALL = timedelta(days=1), timedelta(days=366)

# A collective in its two forms.
_Forms = tuple[Callable[..., Any], Callable[..., Any]]
_ALLGATHER: _Forms = Comm.allgather, Comm.iallgather
_ALLREDUCE: _Forms = Comm.allreduce, Comm.iallreduce
_ALLTOALL: _Forms = Comm.alltoall, Comm.ialltoall
_GATHER: _Forms = Comm.gather, Comm.igather
_REDUCE: _Forms = Comm.reduce, Comm.ireduce
_REDUCE_SCATTER: _Forms = Comm.reduce_scatter, Comm.ireduce_scatter
_SCATTER: _Forms = Comm.scatter, Comm.iscatter
_BCAST: _Forms = (
    lambda comm, data, _, root: comm.bcast(data, root),
    lambda comm, data, _, root: comm.ibcast(data, root),
)


def _op(opts: Any) -> str:
    """Takes options, or as PyTorch's own groups do, just the operation."""
    op = getattr(opts, "reduceOp", opts)
    op = getattr(op, "op", op)
    try:
        return "sum" if op is None else _OPS[op.value]
    except KeyError:
        raise ArgumentError(f"shmcoll has no {op}") from None


def _root(opts: Any) -> int:
    return int(getattr(opts, "rootRank", opts or 0))


def _only(tensors: Any) -> Any:
    if type(tensors) is not list and isinstance(tensors, Tensor):  # the second test is slow
        return tensors
    if len(tensors) != 1:
        raise ArgumentError(f"shmcoll takes one tensor a rank, not {len(tensors)}")
    return tensors[0]


def _list_in(lists: Any) -> Any:
    return lists if lists and isinstance(lists[0], Tensor) else _only(lists) if lists else None


def _loopback_gloo(store: Store, rank: int, size: int, timeout: timedelta) -> Any:
    """PyTorch's C++ code reaches a few calls, and a group's name, only through such a backend."""
    gloo: Any = dist.ProcessGroupGloo
    options = gloo._Options()
    options._devices = [gloo.create_device(hostname="127.0.0.1", lazy_init=True)]
    options._threads = 1
    options._timeout = timeout
    return gloo(PrefixStore("gloo/", store), rank, size, options)


_Base: Any = dist.ProcessGroup  # its stubs have overloads that no Python method can match


class ProcessGroupShmcoll(_Base):  # type: ignore[misc]
    """Made by `init_process_group("shmcoll")` and `new_group`."""

    def __init__(self, name: str, store: Store, rank: int, size: int, timeout: timedelta) -> None:
        super().__init__(rank, size)
        self._store = store
        self._register_backend(torch.device("cpu"), self.BackendType.GLOO, _loopback_gloo(store, rank, size, timeout))
        self._set_default_backend(self.BackendType.GLOO)
        self.comm = join(
            name,
            rank,
            size,
            overlap=True,
            join_timeout=min(timeout, _LONGEST_JOIN).total_seconds(),
            call_timeout=min(timeout, _LONGEST_CALL).total_seconds(),
        )
        self._mail = self.comm.dup()  # so that one thread can send while another is in a collective
        self._coalesced: list[Work] | None = None
        self._latest: Request[None] | None = None  # of the collectives, which end in order
        self._copying: list[Work] = []  # whose outputs may still have to be copied back

    def getBackendName(self) -> str:
        return "shmcoll"

    def get_group_store(self) -> Store:
        return self._store

    def _settle(self) -> None:
        """Sees through what was started and never waited for."""
        copying, self._copying = self._copying, []
        for started in *copying, self._latest:
            if started:
                started.wait()

    def shutdown(self) -> None:
        with contextlib.suppress(Error):
            self._settle()
        self.comm.close()
        super().shutdown()

    def abort(self) -> None:
        try:
            self.comm.revoke()
            self._mail.revoke()
        except ArgumentError:
            return  # it is closed already
        self.comm.close()

    def _run(self, forms: _Forms, opts: Any, result: Any, data: Any, out: Any, *rest: Any) -> Work:
        """Works on the tensors where they lie if it can, and on copies if not. Without `out`, in place."""
        try:
            if getattr(opts, "asyncOp", True):
                request = self._latest = forms[1](self.comm, data, out, *rest)
                return self._noted(Work((request,), result))
            forms[0](self.comm, data, out, *rest)
            return DONE
        except LayoutError:
            pass
        data_copy, out_copy = plain_copy(data), plain_copy(out)
        is_root = forms in (_BCAST, _REDUCE) and rest[-1] == self.comm.rank
        changes_data = forms is _ALLREDUCE or forms is (_REDUCE if is_root else _BCAST)
        targets, copies = (data, data_copy) if changes_data else (out, out_copy)
        work = Work((forms[1](self.comm, data_copy, out_copy, *rest),), result, lambda: copy_back(targets, copies))
        if not getattr(opts, "asyncOp", True):
            work.wait()
        self._copying = [each for each in (*self._copying, work) if not each.is_completed()]
        return self._noted(work)

    def _noted(self, work: Work) -> Work:
        if self._coalesced is not None:
            self._coalesced.append(work)
        return work

    def _start_coalescing(self, device: torch.device) -> None:
        self._coalesced = []

    def _end_coalescing(self, device: torch.device) -> Work:
        works, self._coalesced = self._coalesced or [], None
        return Work(works, [])

    def barrier(self, opts: Any = None) -> Work:
        timeout = getattr(opts, "timeout", opts)
        work = Work((self.comm.ibarrier(), *self._copying), [])
        if not getattr(opts, "asyncOp", True):
            work.wait(timeout if timeout > timedelta(0) else None)
        return work

    def broadcast(self, tensors: Any, opts: Any = None) -> Work:
        return self._run(_BCAST, opts, tensors, _only(tensors), None, _root(opts))

    def allreduce(self, tensors: Any, opts: Any = None) -> Work:
        tensor = _only(tensors)
        if tensor.is_sparse:
            return self._allreduce_sparse(tensor, _op(opts))
        return self._run(_ALLREDUCE, opts, tensors, tensor, None, _op(opts))

    def _allreduce_sparse(self, tensor: Tensor, op: str) -> Work:
        if op != "sum":
            raise ArgumentError("sparse tensors can only be summed")
        own = tensor.detach().coalesce()
        lengths = torch.empty(self.comm.size, dtype=torch.int64)
        self.comm.allgather(torch.tensor([own._nnz()]), lengths)
        indices = own.indices().new_empty(int(lengths.sum()), own.sparse_dim())
        values = own.values().new_empty(len(indices), *own.values().shape[1:])
        self.comm.allgather(own.indices().t().contiguous(), indices.split(lengths.tolist()))
        self.comm.allgather(own.values().contiguous(), values.split(lengths.tolist()))
        total = torch.sparse_coo_tensor(indices.t(), values, tensor.shape, check_invariants=False).coalesce()
        with torch.no_grad():
            tensor.copy_(total)
        return Work((), [total])

    def allreduce_coalesced(self, tensors: list[Tensor], opts: Any = None) -> Work:
        return Work([self.allreduce([tensor], opts) for tensor in tensors], tensors)

    def reduce(self, tensors: Any, opts: Any = None, op: Any = None) -> Work:
        op = _op(op if isinstance(opts, int) else opts)
        return self._run(_REDUCE, opts, tensors, _only(tensors), None, op, _root(opts))

    def allgather(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        blocks = _list_in(outputs)
        return self._run(_ALLGATHER, opts, blocks, _only(inputs), blocks)

    def allgather_coalesced(self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any = None) -> Work:
        if any(len(blocks) != len(inputs) for blocks in outputs):
            raise ArgumentError(f"each rank's list of outputs must hold {len(inputs)} tensors")
        works = [self.allgather([[blocks[i] for blocks in outputs]], [each], opts) for i, each in enumerate(inputs)]
        return Work(works, [tensor for blocks in outputs for tensor in blocks])

    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self._run(_ALLGATHER, opts, [output], input, output)

    def all_gather_single_coalesced(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> Work:
        return Work([self.all_gather_single(*pair, opts) for pair in zip(outputs, inputs, strict=True)], outputs)

    def gather(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        blocks = _list_in(outputs)
        return self._run(_GATHER, opts, blocks or [], _only(inputs), blocks, _root(opts))

    def scatter(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        return self._run(_SCATTER, opts, outputs, _list_in(inputs), _only(outputs), _root(opts))

    def reduce_scatter(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        blocks = _list_in(inputs)
        data = torch.cat([block.detach().reshape(-1) for block in blocks])
        counts = [block.numel() for block in blocks]
        return self._run(_REDUCE_SCATTER, opts, outputs, data, _only(outputs), _op(opts), counts)

    def reduce_scatter_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self._run(_REDUCE_SCATTER, opts, [output], input, output, _op(opts))

    def reduce_scatter_single_coalesced(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> Work:
        return Work([self.reduce_scatter_single(*pair, opts) for pair in zip(outputs, inputs, strict=True)], outputs)

    def alltoall(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> Work:
        return self._run(_ALLTOALL, opts, outputs, inputs, outputs)

    def all_to_all_single(
        self, output: Tensor, input: Tensor, output_rows: list[int], input_rows: list[int], opts: Any = None
    ) -> Work:
        """Always in lists, since one rank may give row counts where another leaves them out."""
        return self._run(_ALLTOALL, opts, [output], self._rows(input, input_rows), self._rows(output, output_rows))

    def _rows(self, tensor: Tensor, rows: list[int]) -> Any:
        if not rows and len(tensor) % self.comm.size:
            raise ArgumentError(f"{len(tensor)} rows do not divide equally among {self.comm.size} ranks")
        return tensor.detach().split_with_sizes(rows or [len(tensor) // self.comm.size] * self.comm.size)

    def send(self, tensors: list[Tensor], destination: int, tag: int) -> Work:
        try:
            request = self._mail.isend(_only(tensors), destination, tag)
        except LayoutError:
            request = self._mail.isend(plain_copy(tensors[0]), destination, tag)
        if request.done():
            request.wait()
            return DONE
        return self._noted(Work((request,), tensors))

    def recv(self, tensors: list[Tensor], source: int, tag: int) -> Work:
        try:
            return self._noted(Work((self._mail.irecv(_only(tensors), source, tag),), tensors))
        except LayoutError:
            copy = plain_copy(tensors[0])
            request = self._mail.irecv(copy, source, tag)
            return self._noted(Work((request,), tensors, lambda: copy_back(tensors[0], copy)))

    def recv_anysource(self, tensors: list[Tensor], tag: int) -> Work:
        return self.recv(tensors, ANY, tag)

    # The names that PyTorch used before 2.13.
    _allgather_base = all_gather_single
    _reduce_scatter_base = reduce_scatter_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single
