/* The calls that take arrays, in which our requests and the host's may be mixed. */
#include "mpi/requests.h"

/* One call. The Request_get_status family looks, but does not `complete`. */
struct batch {
    int count;
    MPI_Request *handles;
    bool complete;
};

/* The host's function for a Test call. */
typedef int test_all_function(int, MPI_Request[], int *, MPI_Status[]);
typedef int test_any_function(int, MPI_Request[], int *, int *, MPI_Status *);
typedef int test_some_function(int, MPI_Request[], int *, int[], MPI_Status[]);

INLINE bool has_ours(int count, const MPI_Request *handles)
{
    for (int i = 0; handles && i < count; i++)
        if (unlikely(started_request_of(&handles[i])))
            return true;
    return false;
}

static MPI_Status *status_at(MPI_Status *statuses, int index)
{
    return statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : &statuses[index];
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

INTERPOSE(Waitall, (int count, MPI_Request handles[], MPI_Status statuses[]),
          (count, handles, statuses))
{
    if (!has_ours(count, handles))
        return HOST(Waitall)(count, handles, statuses);
    for (int i = 0; i < count; i++)
        if (started_request_of(&handles[i]))
            request_await(request_of(&handles[i]));
    return finish_all((struct batch){ count, handles, true }, statuses,
                      HOST(Waitall)(count, handles, statuses));
}

/* A Test call, and its twin that only looks. Those are newer than some of our hosts. */
#define TEST_CALL(name, Handle, completes, tester, outputs, arguments) \
    INTERPOSE(name, (int count, Handle handles[], UNWRAP outputs), \
              (count, handles, UNWRAP arguments)) \
    { \
        if (!has_ours(count, handles)) \
            return HOST(name)(count, handles, UNWRAP arguments); \
        return tester((struct batch){ count, (MPI_Request *)handles, completes }, \
                      (tester##_function *)entry_target(&name##_entry, profiled), \
                      UNWRAP arguments); \
    }
#ifdef LARGE_COUNTS
#define LOOKING_CALL(name, ...) TEST_CALL(name, const MPI_Request, false, __VA_ARGS__)
#else
#define LOOKING_CALL(...)
#endif
#define TEST_CALLS(kind, outputs, arguments) \
    TEST_CALL(Test##kind, MPI_Request, true, test_##kind, outputs, arguments) \
    LOOKING_CALL(Request_get_status_##kind, test_##kind, outputs, arguments)

/* clang-format off */
TEST_CALLS(all, (int *done, MPI_Status statuses[]), (done, statuses))
TEST_CALLS(any, (int *index, int *done, MPI_Status *status), (index, done, status))
TEST_CALLS(some, (int *done, int indexes[], MPI_Status statuses[]), (done, indexes, statuses))

INTERPOSE(Waitany, (int count, MPI_Request handles[], int *index, MPI_Status *status),
          (count, handles, index, status))
/* clang-format on */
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
