/* The calls that take one request. */
#include "mpi/requests.h"

enum { UNUSED_TAG = 2 };

struct handle_map request_map;

static COLD int create_handle(shmcoll_request *request)
{
    MPI_Request handle;
    if (host.Recv_init(NULL, 0, host.byte, interposer.world_rank, UNUSED_TAG,
                       interposer.private_world, &handle) == MPI_SUCCESS &&
        map_set(&request_map, (uintptr_t)handle, request)) {
        request->handle = (uintptr_t)handle;
        return MPI_SUCCESS;
    }
    const shmcoll_comm *comm = request->comm;
    const int code = raise_status(comm, out_of_memory());
    request_release(request);
    return code;
}

int request_publish(shmcoll_request *request, MPI_Request *handle)
{
    const int code = likely(request->handle) ? MPI_SUCCESS : create_handle(request);
    if (unlikely(code != MPI_SUCCESS))
        return code;
    *handle = (MPI_Request)request->handle;
    if (unlikely(interposer.attentive))
        report_count((struct call_record){ request->op.kind,
                                           request->persistent ? PERSISTENT : NONBLOCKING,
                                           ACCELERATED, request->op.bytes, 0, NOBODY });
    return MPI_SUCCESS;
}

static void free_handle(uintptr_t number)
{
    MPI_Request handle = (MPI_Request)number;
    host.Request_free(&handle);
}

void request_handles_free(void)
{
    map_clear(&request_map, free_handle);
}

/* Only the host knows how to write one. */
void status_set_empty(MPI_Status *status)
{
    MPI_Request null = host.null_request;
    if (status != MPI_STATUS_IGNORE)
        host.Wait(&null, status);
}

static int misuse(const shmcoll_request *request, const char *what)
{
    set_error("a request for %s %s", collective_name(request->op.kind), what);
    return raise_code(request_state(request) == REQUEST_FREE ? NULL : request->comm,
                      MPI_ERR_REQUEST);
}

int request_check(const shmcoll_request *request)
{
    return likely(request_state(request) != REQUEST_FREE)
               ? MPI_SUCCESS
               : misuse(request, "was used after it had been completed or freed");
}

int request_complete(shmcoll_request *request, MPI_Request *handle, MPI_Status *status)
{
    if (!request->persistent)
        *handle = host.null_request;
    status_set_empty(status);
    int code = MPI_SUCCESS;
    if (unlikely(request->status)) { /* before the request can take its communicator away */
        set_error("%s", comm_channel(request->comm)->board->fault_text);
        code = raise_status(request->comm, request->status);
    }
    if (unlikely(++request->uses % CALLS_A_PROGRESS == 0))
        host_progress();
    request_collect(request);
    return code;
}

INTERPOSE(Wait, (MPI_Request * handle, MPI_Status *status), (handle, status))
{
    shmcoll_request *request = request_of(handle);
    if (!request || request_state(request) == REQUEST_INACTIVE)
        return HOST(Wait)(handle, status);
    if (unlikely(request_state(request) == REQUEST_FREE))
        return request_check(request);
    if (request_state(request) == REQUEST_ACTIVE)
        request_await(request);
    return request_complete(request, handle, status);
}

static bool test_once(shmcoll_request *request, int *done)
{
    if (!(*done = request_poll(request, POLL_COLD)))
        job_serve_others(request->comm->job);
    return *done;
}

INTERPOSE(Test, (MPI_Request * handle, int *done, MPI_Status *status), (handle, done, status))
{
    shmcoll_request *request = request_of(handle);
    if (!request || !done || request_state(request) == REQUEST_INACTIVE)
        return HOST(Test)(handle, done, status);
    if (unlikely(request_state(request) == REQUEST_FREE))
        return request_check(request);
    return test_once(request, done) ? request_complete(request, handle, status) : MPI_SUCCESS;
}

INTERPOSE(Request_get_status, (MPI_Request handle, int *done, MPI_Status *status),
          (handle, done, status))
{
    shmcoll_request *request = started_request_of(&handle);
    if (request && done && !test_once(request, done))
        return MPI_SUCCESS;
    return HOST(Request_get_status)(handle, done, status);
}

INTERPOSE(Start, (MPI_Request * handle), (handle))
{
    shmcoll_request *request = request_of(handle);
    if (!request)
        return HOST(Start)(handle);
    if (request_state(request) != REQUEST_INACTIVE)
        return misuse(request, "was started, but it is not an inactive persistent one");
    request_start(request, request->op.kind);
    return MPI_SUCCESS;
}

INTERPOSE(Startall, (int count, MPI_Request handles[]), (count, handles))
{
    int first = 0, code = MPI_SUCCESS;
    while (handles && first < count && !request_of(&handles[first]))
        first++;
    if (!handles || first >= count)
        return HOST(Startall)(count, handles);
    for (int i = 0; i < count && code == MPI_SUCCESS; i++)
        code = Start_body(&handles[i], profiled);
    return code;
}

INTERPOSE(Request_free, (MPI_Request * handle), (handle))
{
    shmcoll_request *request = request_of(handle);
    if (!request)
        return HOST(Request_free)(handle);
    /* MPI_Request_get_status may have told the program that it is done. */
    if (request_state(request) == REQUEST_ACTIVE || request_state(request) == REQUEST_FREE)
        return misuse(request, "was freed while active, or twice");
    request_release(request);
    *handle = host.null_request;
    return MPI_SUCCESS;
}

INTERPOSE(Cancel, (MPI_Request * handle), (handle))
{
    const shmcoll_request *request = request_of(handle);
    return request ? misuse(request, "cannot be cancelled") : HOST(Cancel)(handle);
}
