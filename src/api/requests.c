/* The direct API's ways to start and complete requests. */
#include "comm/request.h"

static shmcoll_status check_live(const shmcoll_request *request)
{
    if (request && request_state(request) == REQUEST_FREE)
        return refuse("this request has already been completed or freed");
    if (request && is_inherited(request->comm->generation))
        return refuse_inherited();
    return SHMCOLL_SUCCESS;
}

static shmcoll_status check_all_live(size_t count, shmcoll_request *const *requests)
{
    if (count && !requests)
        return refuse("the array of %zu requests is null", count);
    for (size_t i = 0; i < count; i++)
        if (check_live(requests[i]))
            return refuse("requests[%zu]: %s", i, shmcoll_last_error());
    return SHMCOLL_SUCCESS;
}

static bool is_started(const shmcoll_request *request)
{
    return request && request_state(request) >= REQUEST_ACTIVE;
}

static shmcoll_status collect(shmcoll_request **handle)
{
    shmcoll_request *request = *handle;
    if (!request->persistent)
        *handle = nullptr;
    return request_collect(request);
}

shmcoll_status shmcoll_start(shmcoll_request *request)
{
    REQUIRE(request);
    TRY(check_live(request));
    if (is_started(request))
        return refuse("this request is active: complete it before starting it again");
    request_start(request, request->op.kind);
    return SHMCOLL_SUCCESS;
}

shmcoll_status shmcoll_test(shmcoll_request **request, int *done)
{
    REQUIRE(request);
    REQUIRE(done);
    TRY(check_live(*request));
    *done = !*request || request_poll(*request, POLL_COLD);
    if (!*done)
        job_serve_others((*request)->comm->job);
    return *done && is_started(*request) ? collect(request) : SHMCOLL_SUCCESS;
}

shmcoll_status shmcoll_wait(shmcoll_request **request)
{
    REQUIRE(request);
    TRY(check_live(*request));
    if (!is_started(*request))
        return SHMCOLL_SUCCESS;
    TRY(request_await_until(*request, FOREVER));
    return collect(request);
}

shmcoll_status shmcoll_wait_for(shmcoll_request **request, double seconds, int *done)
{
    REQUIRE(request);
    REQUIRE(done);
    TRY(check_live(*request));
    if (!(seconds >= 0))
        return refuse("%g is not a number of seconds to wait", seconds);
    if ((*done = !is_started(*request)))
        return SHMCOLL_SUCCESS;
    const double nanoseconds = seconds * (double)SECOND;
    TRY(request_await_until(*request,
                            nanoseconds < 0x1p62 ? clock_now() + (uint64_t)nanoseconds : FOREVER));
    *done = request_poll(*request, POLL_COLD);
    return *done ? collect(request) : SHMCOLL_SUCCESS;
}

shmcoll_status shmcoll_wait_all(size_t count, shmcoll_request **requests)
{
    TRY(check_all_live(count, requests));
    shmcoll_status first = SHMCOLL_SUCCESS;
    char cause[ERROR_TEXT];
    for (size_t i = 0; i < count; i++) {
        const shmcoll_status status = shmcoll_wait(&requests[i]);
        if (status == SHMCOLL_ERR_INTERRUPTED && is_started(requests[i]))
            return status;
        if (status && !first) {
            first = status;
            memcpy(cause, shmcoll_last_error(), sizeof cause);
        }
    }
    return first ? fail(first, "%s", cause) : SHMCOLL_SUCCESS;
}

shmcoll_status shmcoll_wait_any(size_t count, shmcoll_request **requests, int *index)
{
    REQUIRE(index);
    TRY(check_all_live(count, requests));
    *index = SHMCOLL_UNDEFINED;
    struct waiter waiter = {};
    for (enum poll poll = POLL_HOT;;) {
        struct job *job = nullptr;
        uint64_t progress = 0;
        for (size_t i = 0; i < count; i++) {
            if (!is_started(requests[i]))
                continue;
            if (request_poll(requests[i], poll)) {
                *index = (int)i;
                return collect(&requests[i]);
            }
            if (poll != POLL_HOT)
                TRY(request_check_patience(requests[i], &waiter));
            job = requests[i]->comm->job;
            progress += load_relaxed(&requests[i]->comm->progress);
        }
        if (!job)
            return SHMCOLL_SUCCESS;
        poll = waiter_pause(&waiter, job, progress);
    }
}

shmcoll_status shmcoll_request_free(shmcoll_request **request)
{
    REQUIRE(request);
    const bool is_parents = *request && request_state(*request) != REQUEST_FREE &&
                            is_inherited((*request)->comm->generation);
    if (*request && !is_parents) {
        TRY(check_live(*request));
        if (is_started(*request))
            return refuse("this request is active: complete it instead of freeing it");
        request_release(*request);
    }
    *request = nullptr;
    return SHMCOLL_SUCCESS;
}
