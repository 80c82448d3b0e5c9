! Microseconds for an in-place allreduce through mpi_f08. Run it without and with shmcoll.
program bindings
    use mpi_f08
    implicit none
    integer, parameter :: sizes(3) = [8, 12000, 1048576]
    double precision, save :: values(131072) = 0
    double precision :: start
    integer :: rank, i, round, rounds

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    do i = 1, size(sizes)
        rounds = 100000000 / (2000 + sizes(i))
        start = MPI_Wtime()
        do round = 1, rounds
            call MPI_Allreduce(MPI_IN_PLACE, values, sizes(i) / 8, MPI_DOUBLE_PRECISION, MPI_SUM, &
                               MPI_COMM_WORLD)
        end do
        if (rank == 0) print '(i0, a, f0.2)', sizes(i), ' bytes: ', (MPI_Wtime() - start) / rounds * 1d6
    end do
    call MPI_Finalize()
end program
