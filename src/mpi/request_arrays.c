/* The calls that take arrays, in which our requests and the host's may be mixed. */
#include "mpi/requests.h"

/* One call. The Request_get_status family looks, but does not `complete`. */
struct batch {
    int count;
    MPI_Request *handles;
    bool complete;
};

INLINE bool has_ours(int count, const MPI_Request *handles)
{
    for (int i = 0; handles && i < count; i++)
        if (unlikely(started_request_of(&handles[i])))
            return true;
    return false;
}

static int finish(struct batch batch, int index, MPI_Status *status)
{
    if (batch.complete)
        return request_complete(request_of(&batch.handles[index]), &batch.handles[index], status);
    status_set_empty(status);
    return MPI_SUCCESS;
}

/* Finishes one of `filled` statuses. The first error makes all of them carry a code. */
static int finish_among(struct batch batch, int index, MPI_Status *statuses, int place, int filled,
                        int code)
{
    const int own = finish(batch, index, status_at(statuses, place));
    if (own == MPI_SUCCESS && code == MPI_SUCCESS)
        return MPI_SUCCESS;
    if (statuses != MPI_STATUSES_IGNORE) {
        for (int i = 0; code == MPI_SUCCESS && i < filled; i++)
            statuses[i].MPI_ERROR = MPI_SUCCESS;
        statuses[place].MPI_ERROR = own;
    }
    return code == MPI_SUCCESS ? MPI_ERR_IN_STATUS : code;
}

static int finish_all(struct batch batch, MPI_Status *statuses, int code)
{
    for (int i = 0; i < batch.count; i++)
        if (started_request_of(&batch.handles[i]))
            code = finish_among(batch, i, statuses, i, batch.count, code);
    return code;
}

static bool is_done(struct batch batch, int index)
{
    shmcoll_request *request = started_request_of(&batch.handles[index]);
    return request && request_poll(request, POLL_COLD);
}

static int test_all(struct batch batch, test_all_function *host_test, int *done,
                    MPI_Status *statuses)
{
    *done = 1;
    for (int i = 0; i < batch.count; i++)
        if (started_request_of(&batch.handles[i]) && !is_done(batch, i))
            *done = 0;
    const int code = *done ? host_test(batch.count, batch.handles, done, statuses) : MPI_SUCCESS;
    if (*done)
        return finish_all(batch, statuses, code);
    for (int i = 0, ignored; i < batch.count; i++) /* advances it without completing it */
        if (is_hosts(&batch.handles[i]))
            host.Request_get_status(batch.handles[i], &ignored, MPI_STATUS_IGNORE);
    job_serve_others(interposer.job);
    return code;
}

static int test_any(struct batch batch, test_any_function *host_test, int *index, int *done,
                    MPI_Status *status)
{
    for (*index = 0, *done = 1; *index < batch.count; ++*index)
        if (is_done(batch, *index))
            return finish(batch, *index, status);
    const int code = host_test(batch.count, batch.handles, index, done, status);
    if (*index == MPI_UNDEFINED)
        *done = 0; /* the host takes ours for inactive */
    if (!*done)
        job_serve_others(interposer.job);
    return code;
}

static int test_some(struct batch batch, test_some_function *host_test, int *done, int *indexes,
                     MPI_Status *statuses)
{
    int code = host_test(batch.count, batch.handles, done, indexes, statuses);
    if (code != MPI_SUCCESS && code != MPI_ERR_IN_STATUS)
        return code;
    if (*done == MPI_UNDEFINED)
        *done = 0;
    for (int i = 0; i < batch.count; i++)
        if (is_done(batch, i)) {
            code = finish_among(batch, i, statuses, *done, *done, code);
            indexes[(*done)++] = i;
        }
    if (!*done)
        job_serve_others(interposer.job);
    return code;
}

#define TEST_CALL(name, Handle, completes, tester, host_test, outputs, arguments) \
    INTERPOSE(name, (int count, Handle handles[], UNWRAP outputs), \
              (count, handles, UNWRAP arguments)) \
    { \
        tester##_function *test = host_test; \
        if (!has_ours(count, handles)) \
            return test(count, (MPI_Request *)handles, UNWRAP arguments); \
        return tester((struct batch){ count, (MPI_Request *)handles, completes }, test, \
                      UNWRAP arguments); \
    }
#define HOST_TEST(name, kind) (test_##kind##_function *)entry_target(&name##_entry, profiled)

/* The twins that only look are newer than some hosts, but a program that finds ours will call them.
 */
#ifdef LARGE_COUNTS
#if defined(MPI_ABI) || MPICH_NUMVERSION >= 40302000
#define LOOKED_AT const MPI_Request
#else
#define LOOKED_AT MPI_Request
#endif
#define LOOKING_CALL(name, kind, ...) \
    TEST_CALL(name, LOOKED_AT, false, test_##kind, \
              host_looks_at_arrays() ? HOST_TEST(name, kind) : look_at_##kind, __VA_ARGS__)
#else
#define LOOKING_CALL(...)
#endif
#define TEST_CALLS(kind, ...) \
    TEST_CALL(Test##kind, MPI_Request, true, test_##kind, HOST_TEST(Test##kind, kind), \
              __VA_ARGS__) \
    LOOKING_CALL(Request_get_status_##kind, kind, __VA_ARGS__)

/* clang-format off */
TEST_CALLS(all, (int *done, MPI_Status statuses[]), (done, statuses))
TEST_CALLS(any, (int *index, int *done, MPI_Status *status), (index, done, status))
TEST_CALLS(some, (int *done, int indexes[], MPI_Status statuses[]), (done, indexes, statuses))
/* clang-format on */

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
    const struct batch batch = { count, handles, true };
    int hosts_done = 1, code = MPI_SUCCESS;
    for (int i = 0; i < count; i++)
        hosts_done &= !is_hosts(&handles[i]);
    for (int i = 0; hosts_done && i < count; i++)
        status_set_empty(status_at(statuses, i));
    for (int i = 0; i < count; i++) {
        shmcoll_request *request = started_request_of(&handles[i]);
        while (request && !hosts_done && !code && !request_poll(request, POLL_COLD)) {
            code = (HOST_TEST(Testall, all))(count, handles, &hosts_done, statuses);
            job_serve_others(interposer.job);
        }
        if (request)
            request_await(request);
    }
    return finish_all(batch, statuses,
                      hosts_done || code ? code : HOST(Waitall)(count, handles, statuses));
}
