/* The calls that take one request. */
#include "mpi/interpose/twins.h"

static int misuse(const shmcoll_request *request, const char *what)
{
    set_error("a request for %s %s", collective_name(request->op.kind), what);
    return raise_code(request_state(request) == REQUEST_FREE ? nullptr : request->comm,
                      MPI_ERR_REQUEST);
}

/* One that we started. For any other, `code` is DECLINED, an error, or success if it is inactive.
 */
static struct twin *twin_to_complete(MPI_Request *handle, int *code)
{
    struct twin *twin = settled_twin_of(handle);
    *code = DECLINED;
    if (!twin)
        return nullptr;
    if (request_state(twin->request) == REQUEST_INACTIVE) {
        *code = twin_would_hang_host(twin) ? MPI_SUCCESS : DECLINED;
        return nullptr;
    }
    if (unlikely(request_state(twin->request) == REQUEST_FREE))
        *code = misuse(twin->request, "was used after it had been completed or freed");
    else if (is_inherited(twin->request->comm->generation))
        *code = misuse(twin->request, "belongs to this forked child's parent");
    return *code == DECLINED ? twin : nullptr;
}

static int report_idle(int code, int *done, MPI_Status *status)
{
    if ((*done = code == MPI_SUCCESS))
        status_set_empty(status);
    return code;
}

INTERPOSE(Wait, (MPI_Request * handle, MPI_Status *status), (handle, status))
{
    int code;
    struct twin *twin = twin_to_complete(handle, &code);
    if (!twin)
        return code == DECLINED ? HOST(Wait)(handle, status) : report_idle(code, &(int){}, status);
    if (request_state(twin->request) == REQUEST_ACTIVE) {
        twin_withdraw(twin);
        request_await(twin->request);
    }
    return twin_complete(twin, handle, status);
}

static bool test_once(shmcoll_request *request, int *done)
{
    if (!(*done = request_poll(request, POLL_COLD)))
        job_serve_others(request->comm->job);
    return *done;
}

INTERPOSE(Test, (MPI_Request * handle, int *done, MPI_Status *status), (handle, done, status))
{
    int code = DECLINED;
    struct twin *twin = done ? twin_to_complete(handle, &code) : nullptr;
    if (!twin)
        return code == DECLINED ? HOST(Test)(handle, done, status)
                                : report_idle(code, done, status);
    return test_once(twin->request, done) ? twin_complete(twin, handle, status) : MPI_SUCCESS;
}

INTERPOSE(Request_get_status, (MPI_Request handle, int *done, MPI_Status *status),
          (handle, done, status))
{
    const struct twin *twin = done ? settled_twin_of(&handle) : nullptr;
    if (twin && twin_would_hang_host(twin))
        return report_idle(MPI_SUCCESS, done, status);
    if (!twin || !started_twin_of(&handle))
        return HOST(Request_get_status)(handle, done, status);
    if (test_once(twin->request, done))
        status_set_empty(status);
    return MPI_SUCCESS;
}

static struct twin *persistent_twin_of(MPI_Request *handle)
{
    if (handle && unlikely(*handle == host.null_request))
        twin_restore(handle);
    return twin_of(handle);
}

INTERPOSE(Start, (MPI_Request * handle), (handle))
{
    const struct twin *twin = persistent_twin_of(handle);
    if (!twin)
        return HOST(Start)(handle);
    shmcoll_request *request = twin->request;
    if (request_state(request) != REQUEST_INACTIVE)
        return misuse(request, "was started, but it is not an inactive persistent one");
    if (is_inherited(request->comm->generation))
        return misuse(request, "belongs to this forked child's parent");
    request_start(request, request->op.kind);
    twin_publish(request, handle, false);
    return MPI_SUCCESS;
}

INTERPOSE(Startall, (int count, MPI_Request handles[]), (count, handles))
{
    int first = 0, code = MPI_SUCCESS;
    while (handles && first < count && !persistent_twin_of(&handles[first]))
        first++;
    if (!handles || first >= count)
        return HOST(Startall)(count, handles);
    for (int i = 0; i < count && code == MPI_SUCCESS; i++)
        code = Start_body(&handles[i], profiled);
    return code;
}

INTERPOSE(Request_free, (MPI_Request * handle), (handle))
{
    struct twin *twin = persistent_twin_of(handle);
    if (!twin)
        return HOST(Request_free)(handle);
    shmcoll_request *request = twin->request;
    if (request_state(request) == REQUEST_ACTIVE || request_state(request) == REQUEST_FREE)
        return misuse(request, "was freed while active, or twice");
    if (is_inherited(request->comm->generation)) {
        *handle = host.null_request;
        return MPI_SUCCESS;
    }
    const bool persistent = request->persistent;
    if (request_state(request) == REQUEST_DONE) /* MPI_Request_get_status may have said so */
        twin_complete(twin, handle, MPI_STATUS_IGNORE);
    if (!persistent)
        return MPI_SUCCESS;
    *handle = twin_disown(twin);
    request_release(request);
    return HOST(Request_free)(handle);
}

INTERPOSE(Cancel, (MPI_Request * handle), (handle))
{
    const struct twin *twin = twin_of(handle);
    return twin ? misuse(twin->request, "cannot be cancelled") : HOST(Cancel)(handle);
}
