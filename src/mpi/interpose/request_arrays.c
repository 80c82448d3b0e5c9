/* The calls that take arrays, in which our requests and the host's may be mixed. */
#include "mpi/interpose/twins.h"

#include <stdlib.h>

enum { FEW = 16 };

/* One call. The host sees a copy of the array in which ours are null. */
struct batch {
    int count, hosts_count, started;
    MPI_Request *handles, *hosts, *shown; /* the last two after the host's call, and before */
    MPI_Request few[2 * FEW];
};

static bool is_hidden(MPI_Request *handle)
{
    const struct twin *twin = settled_twin_of(handle);
    return unlikely(twin) && (started_twin_of(handle) || twin_would_hang_host(twin));
}

static bool has_ours(int count, MPI_Request *handles)
{
    for (int i = 0; handles && i < count; i++)
        if (unlikely(is_hidden(&handles[i])))
            return true;
    return false;
}

static void batch_open(struct batch *batch, int count, MPI_Request *handles)
{
    batch->count = count;
    batch->hosts_count = batch->started = 0;
    batch->handles = handles;
    batch->hosts =
        count <= FEW ? batch->few : or_abort(malloc(2 * (size_t)count * sizeof(MPI_Request)));
    batch->shown = batch->hosts + count;
    for (int i = 0; i < count; i++) {
        const bool hidden = is_hidden(&handles[i]);
        batch->shown[i] = batch->hosts[i] = hidden ? host.null_request : handles[i];
        batch->started += started_twin_of(&handles[i]) != nullptr;
        batch->hosts_count += batch->hosts[i] != host.null_request;
    }
}

/* Hands back what the host has changed. */
static void batch_close(struct batch *batch)
{
    for (int i = 0; i < batch->count && batch->hosts_count; i++)
        if (batch->hosts[i] != batch->shown[i])
            batch->handles[i] = batch->hosts[i];
    if (batch->hosts != batch->few)
        free(batch->hosts);
}

static MPI_Status *status_at(MPI_Status *statuses, int index)
{
    return statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : &statuses[index];
}

/* Finishes one of `filled` statuses. The first error makes all of them carry a code. */
static int finish_among(MPI_Request *handle, MPI_Status *statuses, int place, int filled, int code)
{
    const int own = twin_complete(twin_of(handle), handle, status_at(statuses, place));
    if (own == MPI_SUCCESS && code == MPI_SUCCESS)
        return MPI_SUCCESS;
    if (statuses != MPI_STATUSES_IGNORE) {
        for (int i = 0; code == MPI_SUCCESS && i < filled; i++)
            statuses[i].MPI_ERROR = MPI_SUCCESS;
        statuses[place].MPI_ERROR = own;
    }
    return code == MPI_SUCCESS ? MPI_ERR_IN_STATUS : code;
}

static int finish_all(int count, MPI_Request *handles, MPI_Status *statuses, int code)
{
    for (int i = 0; i < count; i++)
        if (started_twin_of(&handles[i]))
            code = finish_among(&handles[i], statuses, i, count, code);
    return code;
}

static bool is_done(const MPI_Request *handle)
{
    const struct twin *twin = started_twin_of(handle);
    return twin && request_poll(twin->request, POLL_COLD);
}

INTERPOSE(Testall, (int count, MPI_Request handles[], int *done, MPI_Status statuses[]),
          (count, handles, done, statuses))
{
    if (!has_ours(count, handles))
        return HOST(Testall)(count, handles, done, statuses);
    struct batch batch;
    batch_open(&batch, count, handles);
    *done = 1;
    for (int i = 0; i < count; i++)
        if (started_twin_of(&handles[i]) && !is_done(&handles[i]))
            *done = 0;
    const int code = *done ? HOST(Testall)(count, batch.hosts, done, statuses) : MPI_SUCCESS;
    for (int i = 0, ignored; i < count && !*done; i++) /* advances it without completing it */
        if (batch.hosts[i] != host.null_request)
            host.Request_get_status(batch.hosts[i], &ignored, MPI_STATUS_IGNORE);
    batch_close(&batch);
    if (*done)
        return finish_all(count, handles, statuses, code);
    job_serve_others(interposer.job);
    return code;
}

INTERPOSE(Testany, (int count, MPI_Request handles[], int *index, int *done, MPI_Status *status),
          (count, handles, index, done, status))
{
    if (!has_ours(count, handles))
        return HOST(Testany)(count, handles, index, done, status);
    for (*index = 0, *done = 1; *index < count; ++*index)
        if (is_done(&handles[*index]))
            return twin_complete(twin_of(&handles[*index]), &handles[*index], status);
    struct batch batch;
    batch_open(&batch, count, handles);
    const int code = HOST(Testany)(count, batch.hosts, index, done, status);
    batch_close(&batch);
    if (*index == MPI_UNDEFINED && batch.started)
        *done = 0; /* the host has not seen ours */
    if (!*done)
        job_serve_others(interposer.job);
    return code;
}

INTERPOSE(Testsome,
          (int count, MPI_Request handles[], int *done, int indexes[], MPI_Status statuses[]),
          (count, handles, done, indexes, statuses))
{
    if (!has_ours(count, handles))
        return HOST(Testsome)(count, handles, done, indexes, statuses);
    struct batch batch;
    batch_open(&batch, count, handles);
    int code = HOST(Testsome)(count, batch.hosts, done, indexes, statuses);
    batch_close(&batch);
    if (code != MPI_SUCCESS && code != MPI_ERR_IN_STATUS)
        return code;
    if (*done == MPI_UNDEFINED && batch.started)
        *done = 0;
    for (int i = 0; i < count; i++)
        if (is_done(&handles[i])) {
            code = finish_among(&handles[i], statuses, *done, *done, code);
            indexes[(*done)++] = i;
        }
    if (!*done)
        job_serve_others(interposer.job);
    return code;
}

INTERPOSE(Waitany, (int count, MPI_Request handles[], int *index, MPI_Status *status),
          (count, handles, index, status))
{
    if (!has_ours(count, handles))
        return HOST(Waitany)(count, handles, index, status);
    int done = 0, code = MPI_SUCCESS;
    while (!done && code == MPI_SUCCESS)
        code = Testany_body(count, handles, index, &done, status, true);
    return code;
}

INTERPOSE(Waitsome,
          (int count, MPI_Request handles[], int *done, int indexes[], MPI_Status statuses[]),
          (count, handles, done, indexes, statuses))
{
    if (!has_ours(count, handles))
        return HOST(Waitsome)(count, handles, done, indexes, statuses);
    int code = MPI_SUCCESS;
    for (*done = 0; !*done && code == MPI_SUCCESS;)
        code = Testsome_body(count, handles, done, indexes, statuses, true);
    return code;
}

/* Some of the host's requests, such as those of MPI-IO, advance only while they are tested. */
INTERPOSE(Waitall, (int count, MPI_Request handles[], MPI_Status statuses[]),
          (count, handles, statuses))
{
    if (!has_ours(count, handles))
        return HOST(Waitall)(count, handles, statuses);
    struct batch batch;
    batch_open(&batch, count, handles);
    int hosts_done = !batch.hosts_count, code = MPI_SUCCESS;
    for (int i = 0; hosts_done && i < count; i++)
        status_set_empty(status_at(statuses, i));
    for (int i = 0; i < count; i++) {
        const struct twin *twin = started_twin_of(&handles[i]);
        while (twin && !hosts_done && !code && !request_poll(twin->request, POLL_COLD)) {
            code = ((Testall_function *)entry_target(&Testall_entry, true))(count, batch.hosts,
                                                                            &hosts_done, statuses);
            job_serve_others(interposer.job);
        }
        if (twin)
            request_await(twin->request);
    }
    if (!hosts_done && !code)
        code = HOST(Waitall)(count, batch.hosts, statuses);
    batch_close(&batch);
    return finish_all(count, handles, statuses, code);
}
