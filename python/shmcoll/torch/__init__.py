"""Importing this registers the torch.distributed backend "shmcoll"."""

import os
import uuid
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch.distributed as dist
from torch._C._distributed_c10d import Store

from .group import ProcessGroupShmcoll

__all__ = ["ProcessGroupShmcoll"]


def _host() -> str:
    """Equal for processes that can join each other: one kernel, network namespace and user."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot} {os.stat('/proc/self/ns/net').st_ino} {os.geteuid()}"


def _name_if_one_host(store: Store, size: int) -> str | None:
    """A fresh name for the job. Each rank makes a few requests of the store, whatever the size."""
    meeting, place = divmod(store.add("shmcoll/arrivals", 1) - 1, size)  # a store may be used again
    key = f"shmcoll/{meeting}/"
    if place == 0:
        store.set(key + "first", f"{_host()}\n{uuid.uuid4()}")
    host, name = store.get(key + "first").decode().split("\n")
    tally = store.add(key + "tally", 1 if host == _host() else 1 + size)
    if tally % size == 0:
        store.set(key + "verdict", "one host" if tally == size else "several")
    return name if store.get(key + "verdict") == b"one host" else None


def _create(store: Store, rank: int, size: int, timeout: timedelta) -> Any:
    name = _name_if_one_host(store, size)
    if name is None:
        return dist.ProcessGroupGloo(store, rank, size, timeout)
    return ProcessGroupShmcoll(name, store, rank, size, timeout)


dist.Backend.register_backend("shmcoll", _create, devices=["cpu"])
