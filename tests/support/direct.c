#include "support/direct.h"

#define PLAY(name, ...) \
    (form == PLAY_BLOCKING      ? shmcoll_##name(__VA_ARGS__) \
     : form == PLAY_NONBLOCKING ? shmcoll_i##name(__VA_ARGS__, request) \
                                : shmcoll_##name##_init(__VA_ARGS__, request))

static shmcoll_status play_alltoallw(const struct part *part, const void *from, shmcoll_comm *comm,
                                     enum play form, shmcoll_request **request)
{
    size_t sent[SHMCOLL_MAX_RANKS], received[SHMCOLL_MAX_RANKS];
    shmcoll_type types[SHMCOLL_MAX_RANKS];
    for (int rank = 0; rank < part->scenario.size; rank++) {
        sent[rank] = part->send.displs[rank] * part->send.stride;
        received[rank] = part->recv.displs[rank] * part->recv.stride;
        types[rank] = part->scenario.type;
    }
    return PLAY(alltoallw, from, part->send.counts, sent, types, part->recv.base, part->recv.counts,
                received, types, comm);
}

static shmcoll_status play_with(const struct part *part, const shmcoll_op *op, shmcoll_comm *comm,
                                enum play form, shmcoll_request **request)
{
    const struct area *send = &part->send, *recv = &part->recv;
    const void *from = part->send_in_place ? SHMCOLL_IN_PLACE : send->base;
    void *to = part->recv_in_place ? SHMCOLL_IN_PLACE : recv->base;
    const shmcoll_type type = part->scenario.type;
    const size_t count = part->scenario.count;
    const int root = part->scenario.root;
    const bool is_root = part->rank == root;
    switch (part->scenario.kind) {
    case BARRIER: return PLAY(barrier, comm);
    case BCAST: return PLAY(bcast, to, count, type, root, comm);
    case GATHER: return PLAY(gather, from, to, count, type, root, comm);
    case GATHERV:
        return PLAY(gatherv, from, send->count, to, is_root ? recv->counts : nullptr,
                    is_root ? recv->displs : nullptr, type, root, comm);
    case SCATTER: return PLAY(scatter, from, to, count, type, root, comm);
    case SCATTERV:
        return PLAY(scatterv, from, is_root ? send->counts : nullptr,
                    is_root ? send->displs : nullptr, to, recv->count, type, root, comm);
    case ALLGATHER: return PLAY(allgather, from, to, count, type, comm);
    case ALLGATHERV:
        return PLAY(allgatherv, from, send->count, to, recv->counts, recv->displs, type, comm);
    case ALLTOALL: return PLAY(alltoall, from, to, count, type, comm);
    case ALLTOALLV:
        return PLAY(alltoallv, from, send->counts, send->displs, to, recv->counts, recv->displs,
                    type, comm);
    case ALLTOALLW: return play_alltoallw(part, from, comm, form, request);
    case REDUCE: return PLAY(reduce, from, to, count, type, op, root, comm);
    case ALLREDUCE: return PLAY(allreduce, from, to, count, type, op, comm);
    case REDUCE_SCATTER: return PLAY(reduce_scatter, from, to, send->counts, type, op, comm);
    case REDUCE_SCATTER_BLOCK: return PLAY(reduce_scatter_block, from, to, count, type, op, comm);
    case SCAN: return PLAY(scan, from, to, count, type, op, comm);
    default: return PLAY(exscan, from, to, count, type, op, comm);
    }
}

/* The operation is freed while its request is pending. */
shmcoll_status play_direct(const struct part *part, shmcoll_comm *comm, enum play form,
                           shmcoll_request **request)
{
    shmcoll_op *matrix = nullptr;
    if (part->scenario.op == OP_MATRIX)
        OK(shmcoll_op_create(matrix_multiply, nullptr, 4, 0, &matrix));
    const shmcoll_op *op = matrix ? matrix : (const shmcoll_op *)(uintptr_t)part->scenario.op;
    const shmcoll_status status = play_with(part, op, comm, form, request);
    shmcoll_op_free(&matrix);
    return status;
}

shmcoll_status play_checked(shmcoll_comm *comm, uint64_t seed, size_t largest)
{
    int rank, size;
    OK(shmcoll_comm_rank(comm, &rank));
    OK(shmcoll_comm_size(comm, &size));
    struct part part;
    part_build(&part, scenario_draw(seed, size, largest), rank, nullptr);
    const shmcoll_status status = play_direct(&part, comm, PLAY_BLOCKING, nullptr);
    if (!status)
        part_check(&part);
    part_free(&part, nullptr);
    return status;
}
