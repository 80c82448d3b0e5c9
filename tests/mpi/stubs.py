"""Calls a library with MPI stubs, alone or beside mpi4py: stubs.py LIBRARY [beside]"""

import ctypes
import sys

doubled = ctypes.CDLL(sys.argv[1]).doubled
doubled.restype = ctypes.c_double
if sys.argv[2:]:
    from mpi4py import MPI

    MPI.COMM_WORLD.Barrier()
assert doubled(ctypes.c_double(1.5)) == 3
if sys.argv[2:]:
    total = (ctypes.c_int * 1)(1)
    MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, [total, MPI.INT])
    assert total[0] == MPI.COMM_WORLD.size
