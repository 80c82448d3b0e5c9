#include "mpi/interpose/twins.h"
#include "mpi/interpose/report.h"

#include <stdlib.h>

enum { SERVED_AT_A_TIME = 4, IDLE_POLLS = 1024 };
enum {
    ASYNC_GOES_ON = 0,
    ASYNC_DONE = 1,
    NULL_STREAM = 0x3c000000
}; /* as in MPICH 4.3 and later */

struct handle_map twin_map;
static struct handle_map lost_handles; /* from where the program keeps one, to its twin */

static pthread_mutex_t ring_lock = PTHREAD_MUTEX_INITIALIZER; /* guards the rest */
static _Atomic(struct twin *) ring;
static bool hooked;

static void lock_ring(void)
{
    if (unlikely(host.has_threads))
        pthread_mutex_lock(&ring_lock);
}

static void unlock_ring(void)
{
    if (unlikely(host.has_threads))
        pthread_mutex_unlock(&ring_lock);
}

static void link_twin(struct twin *twin)
{
    struct twin *first = load_relaxed(&ring);
    twin->next = first ? first : twin;
    twin->previous = first ? first->previous : twin;
    twin->next->previous = twin->previous->next = twin;
    store_relaxed(&ring, twin->next);
}

static void unlink_twin(struct twin *twin)
{
    if (!twin->next)
        return;
    twin->previous->next = twin->next;
    twin->next->previous = twin->previous;
    if (load_relaxed(&ring) == twin)
        store_relaxed(&ring, twin->next == twin ? nullptr : twin->next);
    twin->next = twin->previous = nullptr;
}

void twin_withdraw(struct twin *twin)
{
    lock_ring();
    unlink_twin(twin);
    unlock_ring();
}

static bool is_disguised(const struct twin *twin)
{
    return twin->resting != host.null_request && !twin->request->persistent;
}

static void tell_host(struct twin *twin)
{
    unlink_twin(twin);
    if (twin->told || is_disguised(twin))
        return;
    twin->told = true;
    host.Grequest_complete(twin->active);
}

/* A few in turn, so that the host's own traffic costs the same however many are pending. */
static int serve_ring(void)
{
    static thread_local bool serving; /* a call across nodes runs the host's progress itself */
    if (likely(!load_relaxed(&ring)) || serving ||
        (host.has_threads && pthread_mutex_trylock(&ring_lock)))
        return 0;
    serving = true;
    int ended = 0;
    const struct twin *first = load_relaxed(&ring);
    for (int served = 0; served < SERVED_AT_A_TIME && load_relaxed(&ring); served++) {
        struct twin *twin = load_relaxed(&ring);
        if ((served && twin == first) || is_inherited(twin->request->comm->generation))
            break;
        store_relaxed(&ring, twin->next);
        if (request_poll(twin->request, POLL_COLD)) {
            tell_host(twin);
            ended++;
        }
    }
    serving = false;
    unlock_ring();
    return ended;
}

/* MPICH's hook costs its every poll something, so it is taken down when there is no call for it. */
static int serve_async(void *)
{
    static unsigned idle;
    serve_ring();
    idle = load_relaxed(&ring) ? 0 : idle + 1;
    if ((idle < IDLE_POLLS && interposer.job) ||
        (host.has_threads && pthread_mutex_trylock(&ring_lock)))
        return ASYNC_GOES_ON;
    const bool goes_on = hooked = load_relaxed(&ring);
    unlock_ring();
    return goes_on ? ASYNC_GOES_ON : ASYNC_DONE;
}

static int poll_one(void *state, MPI_Status *)
{
    struct twin *twin = state;
    if (!twin->request || is_inherited(twin->request->comm->generation))
        return MPI_SUCCESS;
    if (!request_poll(twin->request, POLL_COLD)) {
        job_serve_others(twin->request->comm->job);
        return MPI_SUCCESS;
    }
    lock_ring();
    tell_host(twin);
    unlock_ring();
    return MPI_SUCCESS;
}

static int wait_for_some(int count, void **twins, double, MPI_Status *status)
{
    for (int i = 0; i < count; i++)
        while (!((struct twin *)twins[i])->told)
            poll_one(twins[i], status);
    return MPI_SUCCESS;
}

static int raise_failure(const shmcoll_request *request)
{
    set_error("%s", comm_channel(request->comm)->board->fault_text);
    return raise_status(request->comm, request->status);
}

static int query(void *state, MPI_Status *status)
{
    struct twin *twin = state;
    host.Status_set_elements(status, host.byte, 0);
    host.Status_set_cancelled(status, 0);
    status->MPI_SOURCE = MPI_ANY_SOURCE;
    status->MPI_TAG = MPI_ANY_TAG;
    if (twin->request && !twin->collecting && twin->request->status && !twin->code)
        twin->code = raise_failure(twin->request);
    return status->MPI_ERROR = twin->code;
}

/* Unless we are collecting it ourselves, the program has completed it behind our back. */
static int forget(void *state)
{
    struct twin *twin = state;
    shmcoll_request *request = twin->request;
    if (!request) {
        free(twin);
        return MPI_SUCCESS;
    }
    map_set(&twin_map, (uintptr_t)twin->active, nullptr);
    twin->active = host.null_request;
    const bool is_started = request_state(request) >= REQUEST_ACTIVE;
    if (!twin->told && is_started) { /* freed while active, which MPI forbids */
        twin_withdraw(twin);
        request_await(request);
    }
    twin->told = false;
    twin->code = MPI_SUCCESS;
    if (twin->collecting)
        return MPI_SUCCESS;
    if (request->persistent)
        map_set(&lost_handles, (uintptr_t)twin->started_at, twin);
    if (is_started)
        request_collect(request);
    return MPI_SUCCESS;
}

static int refuse_to_cancel(void *, int)
{
    return MPI_ERR_REQUEST;
}

bool twins_can_serve(const shmcoll_comm *comm)
{
    return host.progress_register || host.Async_start ||
           (host.Grequest_start_polled && !comm_spans_nodes(comm));
}

static struct handle_map all_twins;

static struct twin *twin_for(shmcoll_request *request)
{
    if (likely(request->twin))
        return request->twin;
    struct twin *twin = request->twin = or_abort(malloc(sizeof *twin));
    *twin = (struct twin){ request, host.null_request, host.null_request, .code = MPI_SUCCESS };
    or_abort(map_set(&all_twins, (uintptr_t)twin, twin) ? twin : nullptr);
    return twin;
}

static void enter(struct twin *twin, MPI_Request handle, int code)
{
    or_abort(code == MPI_SUCCESS && map_set(&twin_map, (uintptr_t)handle, twin) ? twin : nullptr);
}

void twin_adopt(shmcoll_request *request, MPI_Request handle)
{
    struct twin *twin = twin_for(request);
    twin->resting = handle;
    enter(twin, handle, MPI_SUCCESS);
}

static COLD void make_handle(struct twin *twin, bool disguised)
{
    MPI_Request *handle = disguised ? &twin->resting : &twin->active;
    const int code =
        disguised ? host.Recv_init(nullptr, 0, host.byte, 0, 0, interposer.private_self, handle)
        : host.Grequest_start_polled
            ? host.Grequest_start_polled(query, forget, refuse_to_cancel, poll_one, wait_for_some,
                                         twin, handle)
            : host.Grequest_start(query, forget, refuse_to_cancel, twin, handle);
    enter(twin, *handle, code);
}

static COLD void hook(void)
{
    if (host.progress_register)
        host.progress_register(serve_ring);
    else if (host.Async_start)
        host.Async_start(serve_async, nullptr, NULL_STREAM);
}

static void collect_from_host(struct twin *twin)
{
    MPI_Request handle = twin->active;
    twin->collecting = true;
    twin->code = MPI_SUCCESS;
    host.Wait(&handle, MPI_STATUS_IGNORE);
    twin->collecting = false;
}

void twin_publish(shmcoll_request *request, MPI_Request *handle, bool disguised)
{
    struct twin *twin = twin_for(request);
    if (unlikely(twin->told))
        collect_from_host(twin);
    if (unlikely(disguised || twin->active == host.null_request))
        make_handle(twin, disguised);
    twin->started_at = handle;
    *handle = disguised ? twin->resting : twin->active;
    lock_ring();
    link_twin(twin);
    const bool was_hooked = hooked;
    hooked = true;
    unlock_ring();
    if (unlikely(!was_hooked))
        hook();
}

/* Only the host knows how to write one. */
void status_set_empty(MPI_Status *status)
{
    MPI_Request null = host.null_request;
    if (status != MPI_STATUS_IGNORE)
        host.Wait(&null, status);
}

MPI_Request twin_disown(struct twin *twin)
{
    MPI_Request handle = twin->resting;
    map_set(&twin_map, (uintptr_t)handle, nullptr);
    if (map_get(&lost_handles, (uintptr_t)twin->started_at) == twin)
        map_set(&lost_handles, (uintptr_t)twin->started_at, nullptr);
    twin->resting = host.null_request;
    return handle;
}

/* MPICH 4.0 takes a persistent collective that it has never run for a pending one. */
bool twin_would_hang_host(const struct twin *twin)
{
    int is_idle = 1;
    if (request_state(twin->request) == REQUEST_INACTIVE && twin->started_at && !host.Async_start &&
        !host.progress_register)
        host.Request_get_status(twin->resting, &is_idle, MPI_STATUS_IGNORE);
    return !is_idle;
}

void twin_restore(MPI_Request *handle)
{
    const struct twin *twin = map_get(&lost_handles, (uintptr_t)handle);
    if (!twin)
        return;
    map_set(&lost_handles, (uintptr_t)handle, nullptr);
    *handle = twin->resting;
}

int twin_complete(struct twin *twin, MPI_Request *handle, MPI_Status *status)
{
    shmcoll_request *request = twin->request;
    twin_withdraw(twin);
    if (unlikely(twin->told) && !request->persistent) /* or the program may hold other copies */
        collect_from_host(twin);
    if (unlikely(is_disguised(twin))) {
        MPI_Request disguise = twin_disown(twin);
        host.Request_free(&disguise);
    }
    *handle = twin->resting;
    status_set_empty(status);
    /* Before the request can take its communicator away. */
    const int code = unlikely(request->status) ? raise_failure(request) : MPI_SUCCESS;
    if (unlikely(interposer.attentive))
        report_algorithm(request->comm, &request->op,
                         request->persistent ? PERSISTENT : NONBLOCKING);
    if (unlikely(++twin->uses % CALLS_A_PROGRESS == 0))
        host_progress();
    request_collect(request);
    return code;
}

/* The program's callbacks may yet complete a started one, and persistent ones go on in the host. */
static void stop_twin(void *state)
{
    struct twin *twin = state;
    const enum request_state last = request_state(twin->request);
    MPI_Request handle = twin->active;
    if (last == REQUEST_ACTIVE || (last == REQUEST_DONE && twin->request->status))
        twin->code = MPI_ERR_PENDING;
    twin->request = nullptr;
    if (handle == host.null_request) {
        free(twin);
        return;
    }
    if (!twin->told)
        host.Grequest_complete(handle);
    twin->told = true;
    if (last < REQUEST_ACTIVE)
        host.Request_free(&handle);
}

void twins_stop(void)
{
    lock_ring();
    store_relaxed(&ring, nullptr);
    unlock_ring();
    if (hooked && host.progress_unregister)
        host.progress_unregister(serve_ring);
    map_clear(&twin_map, nullptr);
    map_clear(&lost_handles, nullptr);
    map_clear(&all_twins, stop_twin);
}
