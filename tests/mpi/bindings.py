"""Eight collective calls through mpi4py, which loads its MPI late and asks for threads."""

from array import array

from mpi4py import MPI

comm = MPI.COMM_WORLD.Dup()
rank, size = comm.rank, comm.size

values = array("d", range(50000))
comm.Allreduce(MPI.IN_PLACE, values)
assert values[-1] == 49999 * size

gathered = array("i", [0] * size)
own = array("i", [rank])
requests = [comm.Iallgather(own, gathered), comm.Ibarrier()]
MPI.Request.Waitall(requests)
assert list(gathered) == list(range(size))

assert comm.bcast({"from": rank}, root=size - 1) == {"from": size - 1}
assert comm.allgather("x" * rank) == ["x" * r for r in range(size)]
comm.Barrier()
comm.Free()
