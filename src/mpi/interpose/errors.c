/* Our errors, as MPI's. */
#include "mpi/interposer.h"

static MPI_Comm handle_of(const shmcoll_comm *comm)
{
    const shmcoll_comm *visible = comm && comm->origin ? comm->origin : comm;
    return visible && visible->host ? (MPI_Comm)visible->host : host.world;
}

static bool errors_are_fatal(MPI_Comm handle)
{
    MPI_Errhandler handler;
    if (host.Comm_get_errhandler(handle, &handler) != MPI_SUCCESS)
        return true;
    const bool fatal = handler == MPI_ERRORS_ARE_FATAL;
    host.Errhandler_free(&handler);
    return fatal;
}

int raise_code(const shmcoll_comm *comm, int code)
{
    MPI_Comm handle = handle_of(comm);
    /* A program that handles errors expects them, but nobody expects a mismatch. */
    const bool seems_fatal = errors_are_fatal(handle);
    if (code == MPI_ERR_TRUNCATE || seems_fatal)
        say("%s", shmcoll_last_error());
    /* MPICH 4.0 uses the world's handler where none was set, but only for errors of its own. */
    if (seems_fatal && host.Grequest_start_polled && !errors_are_fatal(host.world))
        host.Pack_size(-1, host.byte, handle, &(int){});
    else
        host.Comm_call_errhandler(handle, code);
    return code;
}

int raise_status(const shmcoll_comm *comm, shmcoll_status status)
{
#ifdef OPEN_MPI
    const bool has_failure_classes = host.Comm_is_revoked;
#else
    const bool has_failure_classes = true;
#endif
    int code = MPI_ERR_OTHER;
    if (status == SHMCOLL_ERR_MISMATCH)
        code = MPI_ERR_TRUNCATE;
    else if (status == SHMCOLL_ERR_MEMORY)
        code = MPI_ERR_NO_MEM;
    else if (status == SHMCOLL_ERR_REVOKED && has_failure_classes)
        code = HOST_REVOKED;
    else if (status >= SHMCOLL_ERR_PROC_FAILED && has_failure_classes)
        code = HOST_PROC_FAILED;
    if (code == HOST_PROC_FAILED && comm)
        host_await_deaths(comm, handle_of(comm));
    return raise_code(comm, code);
}
