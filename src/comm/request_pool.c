/* Where requests come from and go back to. In steady state nothing is allocated or locked. */
#include "comm/request.h"

#include <stdlib.h>

static shmcoll_request *add_to_ring(shmcoll_comm *comm)
{
    struct job *job = comm->job;
    shmcoll_request *request = job->spare_requests;
    if (request)
        job->spare_requests = request->neighbour;
    else if (!(request = calloc(1, sizeof *request)))
        return nullptr;
    comm->request_count++;
    store_relaxed(&request->state, REQUEST_FREE);
    request->comm = comm;
    request->persistent = false;
    if (comm->requests) {
        request->neighbour = comm->requests->neighbour;
        comm->requests->neighbour = request;
    } else {
        request->neighbour = request;
        comm->next_queuing = job->queuing;
        job->queuing = comm;
    }
    return comm->requests ? request : (comm->requests = request);
}

/* Doubling a full ring keeps the search short. */
shmcoll_status request_allocate(shmcoll_comm *comm, shmcoll_request **request)
{
    for (size_t unseen = comm->request_count; unseen--;) {
        *request = comm->requests = comm->requests->neighbour;
        if (request_state(*request) == REQUEST_FREE)
            return SHMCOLL_SUCCESS;
    }
    pthread_mutex_lock(&comm->job->lock);
    *request = nullptr;
    for (size_t more = max_size(1, comm->request_count); more--;) {
        shmcoll_request *added = add_to_ring(comm);
        *request = added ? added : *request;
    }
    if (*request)
        comm->requests = *request;
    pthread_mutex_unlock(&comm->job->lock);
    return *request ? SHMCOLL_SUCCESS : out_of_memory();
}

static void drop_shapes(shmcoll_request *request)
{
    if (unlikely(request->holds_shapes))
        op_visit_shapes(&request->op, shape_release);
    request->holds_shapes = false;
}

void request_release(shmcoll_request *request)
{
    shmcoll_comm *comm = request->comm;
    struct job *job = comm->job;
    const bool owns_comm = request->persistent;
    drop_shapes(request);
    if (likely(!load_relaxed(&comm->released))) {
        store_release(&request->state, REQUEST_FREE);
    } else {
        pthread_mutex_lock(&job->lock);
        store_release(&request->state, REQUEST_FREE);
        comm_close_and_unlock(comm);
    }
    if (owns_comm)
        comm_release(comm);
}

bool request_any_in_use(const shmcoll_comm *comm)
{
    for (const shmcoll_request *request = comm->requests; request;) {
        if (request_state(request) != REQUEST_FREE)
            return true;
        request = request->neighbour == comm->requests ? nullptr : request->neighbour;
    }
    return false;
}

void request_surrender_all(shmcoll_comm *comm)
{
    struct job *job = comm->job;
    if (!comm->requests)
        return;
    for (shmcoll_comm **link = &job->queuing; *link; link = &(*link)->next_queuing)
        if (*link == comm) {
            *link = comm->next_queuing;
            break;
        }
    shmcoll_request *request = comm->requests, *next;
    do {
        next = request->neighbour;
        drop_shapes(request);
        free(request->views.each);
        request->views = (struct view_store){};
        request->neighbour = job->spare_requests;
        job->spare_requests = request;
    } while ((request = next) != comm->requests);
}

void request_destroy_spares(struct job *job)
{
    for (shmcoll_request *request; (request = job->spare_requests); free(request))
        job->spare_requests = request->neighbour;
}
