#include "comm/call.h"

#include <inttypes.h>

static thread_local enum flaw flaw_found;

enum flaw last_flaw(void)
{
    return flaw_found;
}

void set_flaw(enum flaw flaw)
{
    flaw_found = flaw;
}

shmcoll_status refuse_block(const void *base, int64_t count, const struct shape *shape)
{
    if (count < 0)
        return refuse_for(FLAW_COUNT, "count %" PRId64 " is negative", count);
    if (!base)
        return refuse_for(FLAW_BUFFER, "the buffer for %" PRId64 " elements is null", count);
    if ((uintptr_t)base + 1 <= 2) /* -1 or 1 */
        return refuse_for(FLAW_BUFFER, "this buffer cannot be in place on this rank");
    return refuse_for(FLAW_COUNT,
                      "%" PRId64 " elements of %zu bytes exceed the limit of 32 TiB a call", count,
                      shape->size);
}

shmcoll_status check_whole_operands(const struct op *op, int ranks)
{
    const size_t unit = op->reducer.unit, chunk = op->team->channel.chunk;
    if (unit > chunk)
        return refuse_for(FLAW_OP, "an operand of %zu bytes exceeds SHMCOLL_CHUNK, %zu bytes", unit,
                          chunk);
    bool whole = op->bytes % unit == 0;
    for (int rank = 0; is_reduce_scatter(op->kind) && rank < ranks; rank++)
        whole &= block_of(&op->send, rank).bytes % unit == 0;
    if (!whole)
        return refuse_for(FLAW_COUNT, "a count is not a multiple of the operation's width, %zu",
                          op->reducer.user.width);
    return SHMCOLL_SUCCESS;
}

shmcoll_status views_reserve(struct view_store *views, size_t count)
{
    free(views->each);
    views->each = malloc(count * sizeof *views->each);
    views->count = views->each ? count : 0;
    return views->each ? SHMCOLL_SUCCESS : out_of_memory();
}

shmcoll_status call_check(enum collective kind, const struct call *call, shmcoll_comm *comm,
                          const struct binding *binding, struct op *op)
{
    return op_prepare(op, kind, call, comm, binding, &comm->views);
}

shmcoll_status request_prepare_persistent(shmcoll_request **result, enum collective kind,
                                          const struct call *call, shmcoll_comm *origin,
                                          shmcoll_comm *own, const struct binding *binding)
{
    if (is_neighbourly(kind))
        own->team->neighbourhood = or_abort(neighbourhood_copy(origin->team->neighbourhood));
    const shmcoll_status status = request_prepare(result, kind, call, own, binding);
    if (status) {
        comm_release(own);
        return status;
    }
    (*result)->persistent = true;
    pthread_mutex_lock(&own->job->lock);
    own->origin = origin;
    origin->has_duplicates = true;
    pthread_mutex_unlock(&own->job->lock);
    return SHMCOLL_SUCCESS;
}
