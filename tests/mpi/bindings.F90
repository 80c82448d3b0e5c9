! The same calls through each Fortran binding: compile with -DMPIF_H, -DUSE_MPI or -DUSE_MPI_F08.
program bindings
#if defined(USE_MPI_F08)
    use mpi_f08
#define HANDLE(kind) type(kind)
#else
#if defined(USE_MPI)
    use mpi
#endif
#define HANDLE(kind) integer
#endif
    implicit none
#if defined(MPIF_H)
    include 'mpif.h'
#endif
    HANDLE(MPI_Comm) :: comm
    HANDLE(MPI_Request) :: requests(2)
    HANDLE(MPI_Datatype) :: absolute
    integer :: rank, ranks, error, i
    integer, volatile :: total, located
    integer(kind=MPI_ADDRESS_KIND) :: address(1)
    double precision, volatile :: values(1000)
    double precision :: pair(2)
    complex(kind(1d0)) :: z
    logical :: all_true

    call MPI_Init(error)
    call MPI_Comm_dup(MPI_COMM_WORLD, comm, error)
    call MPI_Comm_rank(comm, rank, error)
    call MPI_Comm_size(comm, ranks, error)

    values = [(dble(i), i = 1, size(values))]
    call MPI_Iallreduce(MPI_IN_PLACE, values, size(values), MPI_DOUBLE_PRECISION, MPI_SUM, comm, &
                        requests(1), error)
    total = 7 * rank
    call MPI_Ibcast(total, 1, MPI_INTEGER, 1, comm, requests(2), error)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
    if (nint(values(1000)) /= 1000 * ranks .or. total /= 7) error stop 'nonblocking'
    if (requests(1) /= MPI_REQUEST_NULL) error stop 'request'

    pair = [dble(-rank), dble(rank)]
    call MPI_Allreduce(MPI_IN_PLACE, pair, 1, MPI_2DOUBLE_PRECISION, MPI_MINLOC, comm, error)
    if (nint(pair(2)) /= ranks - 1) error stop 'minloc'
    z = (1d0, 2d0)
    call MPI_Scan(MPI_IN_PLACE, z, 1, MPI_DOUBLE_COMPLEX, MPI_SUM, comm, error)
    if (nint(aimag(z)) /= 2 * (rank + 1)) error stop 'complex'
    call MPI_Allreduce(rank > 0, all_true, 1, MPI_LOGICAL, MPI_LAND, comm, error)
    if (all_true) error stop 'logical'

    located = rank + 5
    call MPI_Get_address(located, address(1), error)
    call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, absolute, error)
    call MPI_Type_commit(absolute, error)
    call MPI_Bcast(MPI_BOTTOM, 1, absolute, 0, comm, error)
    if (located /= 5) error stop 'bottom'
    call MPI_Type_free(absolute, error)

    call MPI_Ibarrier(comm, requests(1), error)
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE, error)
    call MPI_Barrier(comm, error)
    call MPI_Comm_free(comm, error)
    call MPI_Finalize(error)
end program
