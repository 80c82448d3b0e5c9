"""Microseconds for an in-place allreduce through mpi4py. Run it without and with shmcoll."""

from array import array
from statistics import median
from time import perf_counter

from mpi4py import MPI


def time_allreduce(size: int) -> float:
    values = array("d", bytes(size))
    rounds = 3 + 2_000_000 // (2000 + size)
    start = perf_counter()
    for _ in range(rounds):
        MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, values)
    return (perf_counter() - start) / rounds * 1e6


for size in (8, 12000, 1 << 20):
    result = median(time_allreduce(size) for _ in range(15))
    if MPI.COMM_WORLD.rank == 0:
        print(f"{size} bytes: {result:.2f}")
