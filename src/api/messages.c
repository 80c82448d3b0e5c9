/* The direct API's sends and receives. */
#include "comm/call.h"

static shmcoll_status check(bool sends, const void *buffer, size_t count, shmcoll_type type,
                            int peer, int tag, const shmcoll_comm *comm)
{
    const int least = sends ? 0 : SHMCOLL_ANY;
    const size_t size = shmcoll_type_size(type);
    if (is_inherited(comm->generation))
        return refuse_inherited();
    if (comm_spans_nodes(comm))
        return refuse("the communicator spans nodes; split it by node, or use MPI");
    if (peer < least || peer >= comm->size)
        return refuse("rank %d is outside a communicator of %d", peer, comm->size);
    if (tag < least)
        return refuse("tag %d is negative", tag);
    if (!size)
        return refuse("%d is not a shmcoll_type", (int)type);
    if (count > MAX_BYTES / size || (count && (!buffer || buffer == SHMCOLL_IN_PLACE)))
        return refuse_block(buffer, (int64_t)count, &basic_shapes[type]);
    return SHMCOLL_SUCCESS;
}

static shmcoll_status start(bool sends, const void *buffer, size_t count, shmcoll_type type,
                            int peer, int tag, shmcoll_message *message, shmcoll_comm *comm,
                            shmcoll_request **result)
{
    shmcoll_request *request;
    if (!comm || !result)
        return refuse("comm or request is null");
    TRY(check(sends, buffer, count, type, peer, tag, comm));
    TRY(request_acquire(comm, &request));
    struct letter *letter = &request->letter;
    letter->sends = sends;
    letter->peer = peer;
    letter->tag = tag;
    letter->buffer = (char *)buffer;
    letter->bytes = count * shmcoll_type_size(type);
    letter->done = letter->counterpart = 0;
    letter->message = message;
    const shmcoll_status status = mail_start(request);
    if (status)
        request_release(request);
    else
        *result = request;
    return status;
}

static shmcoll_status in_call(const char *name, shmcoll_status status)
{
    return unlikely(status) ? fail(status, "%s: %s", name, shmcoll_last_error()) : status;
}

static shmcoll_status finish(shmcoll_request *request)
{
    while (request_await_until(request, FOREVER))
        comm_revoke(request->comm, BY_INTERRUPT);
    return request_collect(request);
}

shmcoll_status shmcoll_isend(const void *buffer, size_t count, shmcoll_type type, int destination,
                             int tag, shmcoll_comm *comm, shmcoll_request **request)
{
    return in_call("send",
                   start(true, buffer, count, type, destination, tag, nullptr, comm, request));
}

shmcoll_status shmcoll_irecv(void *buffer, size_t count, shmcoll_type type, int source, int tag,
                             shmcoll_message *message, shmcoll_comm *comm,
                             shmcoll_request **request)
{
    return in_call("recv", start(false, buffer, count, type, source, tag, message, comm, request));
}

shmcoll_status shmcoll_send(const void *buffer, size_t count, shmcoll_type type, int destination,
                            int tag, shmcoll_comm *comm)
{
    shmcoll_request *request = nullptr;
    TRY(shmcoll_isend(buffer, count, type, destination, tag, comm, &request));
    return finish(request);
}

shmcoll_status shmcoll_recv(void *buffer, size_t count, shmcoll_type type, int source, int tag,
                            shmcoll_message *message, shmcoll_comm *comm)
{
    shmcoll_request *request = nullptr;
    TRY(shmcoll_irecv(buffer, count, type, source, tag, message, comm, &request));
    return finish(request);
}
