"""Collectives over shared memory, for the processes or threads of one host."""

import atexit
import sys
import weakref

from . import _core
from ._core import Comm, Message, Request
from ._errors import ArgumentError, Error, LayoutError, MismatchError, RankFailedError, RevokedError, TimedOutError

__all__ = [
    "ANY",
    "ArgumentError",
    "Comm",
    "Error",
    "LayoutError",
    "Message",
    "MismatchError",
    "RankFailedError",
    "Request",
    "RevokedError",
    "TimedOutError",
    "init",
    "join",
]
__version__ = _core.version

ANY = -1
"""As the source or the tag of a receive."""

_worlds: "weakref.WeakSet[Comm]" = weakref.WeakSet()


def init(**options: str | float) -> Comm:
    """Joins this host's ranks under `shmcoll launch`, torchrun, mpirun or srun; or else, no others."""
    return _join(None, 0, 0, options)


def join(name: str, rank: int, size: int, **options: str | float) -> Comm:
    """Joins the user's job of this name. Options are settings, such as `join_timeout=5` or `overlap=True`."""
    if not isinstance(name, str):
        raise TypeError(f"the job's name is a {type(name).__name__}, not a str")
    return _join(name, rank, size, options)


def _join(name: str | None, rank: int, size: int, options: dict[str, str | float]) -> Comm:
    texts = tuple(
        f"{key}={value:f}" if isinstance(value, float) else f"{key}={value}" for key, value in options.items()
    )
    world = _core.join(name, rank, size, texts)
    # A forked worker ends without running atexit, and would count as having died.
    if util := sys.modules.get("multiprocessing.util"):
        util.Finalize(world, _close_if_alive, (weakref.ref(world),), exitpriority=-100)
    _worlds.add(world)
    return world


def _close_if_alive(reference: "weakref.ref[Comm]") -> None:
    if world := reference():
        world.close()


@atexit.register
def _close_all() -> None:
    """Stops the library's threads while they can still call back into Python."""
    for world in list(_worlds):
        world.close()
