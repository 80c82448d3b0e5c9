"""Requests as torch.distributed's Work, and copies of tensors that cannot be used in place."""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from .. import Message, Request


class _Completer:
    """Completes futures in order, but goes on beside one whose callbacks are waiting for a later one."""

    _PATIENCE = 0.1  # seconds

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(256, "shmcoll-future")
        self._previous: Future[None] | None = None
        self.this_thread = threading.local()

    def submit(self, future: Any) -> None:
        try:
            self._previous = self._threads.submit(self._complete, future, self._previous)
        except RuntimeError:  # the interpreter is shutting down
            future.set_result(None)

    def _complete(self, future: Any, previous: "Future[None] | None") -> None:
        self.this_thread.calls_back = True
        wait([previous] if previous else [], self._PATIENCE)
        future.set_result(None)


@functools.cache
def _completer_of(pid: int) -> _Completer:
    return _Completer()


class Work(dist.Work):
    """Ends with its parts, and then does what is left to do."""

    def __init__(self, parts: Sequence[Any], result: Any, finish: Callable[[], object] | None = None) -> None:
        super().__init__()
        self.parts = parts  # requests, or other works
        self._result = result
        self._finish = finish
        self._finishing = threading.Lock() if finish else None
        self._outcome: Message | None = None

    def wait(self, timeout: timedelta | None = None) -> bool:
        for part in self.parts:
            if type(part) is Request:
                self._outcome = part.wait(timeout.total_seconds() if timeout else None)
            else:
                part.wait(timeout)
        if self._finishing:
            with self._finishing, torch.inference_mode():
                if self._finish:
                    self._finish()
                self._finish = None
        return True

    def _requests(self) -> "list[Request[Any]]":
        return [each for part in self.parts for each in ([part] if type(part) is Request else part._requests())]

    def is_completed(self) -> bool:
        ended = all(request.done() for request in self._requests())
        if ended:
            self.exception()  # so that the outputs are in place
        return ended

    def exception(self) -> Any:
        try:
            if all(request.done() for request in self._requests()):
                self.wait()
        except RuntimeError as error:
            return error
        return None

    def is_success(self) -> bool:
        return self.exception() is None

    def synchronize(self) -> None:
        self.wait()

    def result(self) -> Any:
        self.wait()
        return self._result

    def _source_rank(self) -> int:
        if not self.is_completed() or self._outcome is None:
            raise RuntimeError("only a receive that has ended has a source rank")
        return self._outcome.source

    source_rank = _source_rank

    def get_future(self) -> Any:
        ended: Any = torch.futures.Future()
        future = ended.then(lambda _: self.result())  # only so does an error reach PyTorch's C++ code
        completer = _completer_of(os.getpid())
        # A callback that starts a call may be about to wait for it, which must not cost it its turn.
        if getattr(completer.this_thread, "calls_back", False) or self.is_completed():
            ended.set_result(None)
        else:
            self._requests()[-1].add_done_callback(lambda _: completer.submit(ended))  # collectives end in order
        return future


class Done(Work):
    """For calls that have ended by the time they return."""

    def wait(self, timeout: timedelta | None = None) -> bool:
        return True


DONE = Done((), [])


def plain_copy(tensors: Any) -> Any:
    """Of a tensor or a list of them: contiguous, and in memory of their own."""
    if tensors is None or isinstance(tensors, list | tuple):
        return tensors and [plain_copy(tensor) for tensor in tensors]
    return torch.empty(tensors.shape, dtype=tensors.dtype, device=tensors.device).copy_(tensors.detach())


def copy_back(targets: Any, copies: Any) -> None:
    if isinstance(targets, list | tuple):
        for target, copy in zip(targets, copies, strict=True):
            copy_back(target, copy)
    elif targets is not None:
        targets.data.copy_(copies)  # autograd must not notice, as it does not with other backends
