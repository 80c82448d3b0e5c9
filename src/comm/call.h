/*
 * Turns a call's arguments into an op, for the direct API and the interposer alike. It reads an
 * argument only on the ranks where MPI says that it counts. All of it is inlined, so that each
 * collective keeps only its own branch.
 */
#pragma once

#include "comm/request.h"

#include <stdlib.h>

/* An array of int, or of 64-bit integers. */
struct numbers {
    const void *values;
    size_t width;
};

#define NUMBERS(array) { (array), sizeof *(array) }

struct side {
    const void *base;
    int64_t count;
    uintptr_t type;
    struct numbers counts, displs;
    const void *types;
};

/* A bcast fills in only `recv`. A reduction's count and type are in `recv` too. */
struct call {
    struct side send, recv;
    uintptr_t op;
    int root;
};

/* What differs between interfaces. The functions set the last error when they fail. */
struct binding {
    const void *in_place;
    const struct shape *(*shape_of)(uintptr_t type);
    uintptr_t (*type_at)(const void *types, int index);
    bool (*bind_op)(struct reducer *reducer, uintptr_t op, uintptr_t type,
                    const struct shape *shape);
    /* Ranks must name the same type and operation, and a receiver no more than is sent. */
    bool strict;
};

/* What was wrong with the call that op_prepare last refused on this thread. */
enum flaw { FLAW_OTHER, FLAW_COUNT, FLAW_BUFFER, FLAW_ROOT, FLAW_TYPE, FLAW_OP };
enum flaw last_flaw(void);
COLD void set_flaw(enum flaw flaw);
#define note_flaw(flaw) (set_flaw(flaw), SHMCOLL_ERR_ARGUMENT)
#define refuse_for(flaw, ...) (set_error(__VA_ARGS__), note_flaw(flaw))

/* A call being prepared. */
struct draft {
    const struct binding *binding;
    const struct call *call;
    const shmcoll_comm *comm;
    struct view *views; /* two for each rank */
    struct op *op;
};

INLINE int64_t number_at(struct numbers numbers, int index)
{
    return numbers.width == sizeof(int) ? ((const int *)numbers.values)[index]
                                        : ((const int64_t *)numbers.values)[index];
}

COLD shmcoll_status refuse_block(const void *base, int64_t count, const struct shape *shape);

/* With `copies` such blocks in the buffer. */
INLINE shmcoll_status make_view(const struct draft *draft, struct view *view, const void *base,
                                int64_t count, const struct shape *shape, int copies)
{
    size_t bytes;
    if (unlikely(!shape))
        return note_flaw(FLAW_TYPE);
    *view = view_of(base, (size_t)count, shape);
    if (unlikely(ckd_mul(&bytes, (size_t)count, shape->size * (size_t)copies) ||
                 bytes > MAX_BYTES || count < 0 ||
                 (bytes && (base == draft->binding->in_place || (!base && !shape->counted)))))
        return refuse_block(base, count, shape);
    return SHMCOLL_SUCCESS;
}

/* Some MPIs accept any type with a count of 0, and one rank must not decline alone. */
INLINE const struct shape *shape_for(const struct draft *draft, uintptr_t type, int64_t count)
{
    const struct shape *shape = draft->binding->shape_of(type);
    return unlikely(!shape) && count == 0 ? &basic_shapes[SHMCOLL_BYTE] : shape;
}

INLINE shmcoll_status one_block(const struct draft *draft, struct blocks *blocks,
                                const struct side *side)
{
    TRY(make_view(draft, &blocks->first, side->base, side->count,
                  shape_for(draft, side->type, side->count), 1));
    blocks->total = blocks->first.bytes;
    return SHMCOLL_SUCCESS;
}

INLINE shmcoll_status listed_blocks(const struct draft *draft, struct blocks *blocks,
                                    const struct side *side, struct view *views, int listed,
                                    bool typed)
{
    if (unlikely(!side->counts.values || !side->displs.values || (typed && !side->types)))
        return refuse_for(FLAW_OTHER, "an array of counts, displacements or types is null");
    const struct binding *binding = draft->binding;
    const struct shape *common = typed ? nullptr : binding->shape_of(side->type);
    for (int rank = 0; rank < listed; rank++) {
        const int64_t count = number_at(side->counts, rank);
        const struct shape *shape = count == 0 ? &basic_shapes[SHMCOLL_BYTE]
                                    : typed ? binding->shape_of(binding->type_at(side->types, rank))
                                            : common;
        if (unlikely(!shape))
            return note_flaw(FLAW_TYPE);
        const uint64_t displ = (uint64_t)number_at(side->displs, rank);
        const ptrdiff_t offset = (ptrdiff_t)(typed ? displ : displ * (uint64_t)shape->extent);
        TRY(make_view(draft, &views[rank], displace(side->base, offset), count, shape, 1));
        blocks->total += views[rank].bytes;
    }
    blocks->each = views;
    blocks->listed = listed;
    return SHMCOLL_SUCCESS;
}

/* The most blocks that one side of a call can have. */
INLINE int most_blocks(const shmcoll_comm *comm, enum collective kind)
{
    const struct neighbourhood *graph = comm->team->neighbourhood;
    return is_neighbourly(kind) ? graph->sources + graph->targets : comm->size;
}

/* A block for every rank or edge. `which` is 0 for the sending side and 1 for the receiving one. */
INLINE shmcoll_status all_blocks(const struct draft *draft, enum collective kind,
                                 struct blocks *blocks, const struct side *side, int which)
{
    const struct neighbourhood *graph = draft->comm->team->neighbourhood;
    const int count = !is_neighbourly(kind) ? draft->comm->size
                      : which               ? graph->sources
                                            : graph->targets;
    if (is_irregular(kind))
        return listed_blocks(draft, blocks, side,
                             draft->views + (ptrdiff_t)which * most_blocks(draft->comm, kind),
                             count, is_typed(kind));
    const struct shape *shape = shape_for(draft, side->type, side->count);
    TRY(make_view(draft, &blocks->first, side->base, side->count, shape, count));
    blocks->stride = side->count * shape->extent;
    blocks->total = blocks->first.bytes * (size_t)count;
    return SHMCOLL_SUCCESS;
}

/* A side with no edge to a rank is never touched, so its arguments may be anything. */
INLINE shmcoll_status prepare_neighbours(const struct draft *draft, enum collective kind)
{
    const struct neighbourhood *graph = draft->comm->team->neighbourhood;
    struct op *op = draft->op;
    if (graph->in_count + graph->loops)
        TRY(all_blocks(draft, kind, &op->recv, &draft->call->recv, 1));
    if (graph->out_count + graph->loops == 0)
        return SHMCOLL_SUCCESS;
    return has_traits(kind, GATHERS, GATHERS)
               ? one_block(draft, &op->send, &draft->call->send)
               : all_blocks(draft, kind, &op->send, &draft->call->send, 0);
}

INLINE shmcoll_status check_own_block(const struct draft *draft)
{
    const size_t sent = block_of(&draft->op->send, draft->comm->rank).bytes;
    const size_t received = block_of(&draft->op->recv, draft->comm->rank).bytes;
    if (unlikely(sent < received) && !draft->binding->strict) {
        say_shorter_once(draft->op->kind, draft->comm->rank, sent, received);
        if (!is_irregular(draft->op->kind))
            draft->op->bytes = sent;
    } else if (unlikely(sent != received))
        return fail(SHMCOLL_ERR_MISMATCH, "rank %d sends itself %zu bytes in %s but expects %zu",
                    draft->comm->rank, sent, collective_name(draft->op->kind), received);
    return SHMCOLL_SUCCESS;
}

/* Gather, scatter and allgather: one side has a block for every rank, the other one block. */
INLINE shmcoll_status prepare_fan(const struct draft *draft, enum collective kind)
{
    struct op *op = draft->op;
    const bool scatters = is_scatter(kind);
    const bool has_all = !collective_has_root(kind) || draft->comm->rank == op->root;
    const struct side *one = scatters ? &draft->call->recv : &draft->call->send;
    const struct side *all = scatters ? &draft->call->send : &draft->call->recv;
    struct blocks *own = scatters ? &op->recv : &op->send;
    struct blocks *everyones = scatters ? &op->send : &op->recv;
    op->in_place = has_all && one->base == draft->binding->in_place;
    if (!op->in_place)
        TRY(one_block(draft, own, one));
    if (has_all)
        TRY(all_blocks(draft, kind, everyones, all, !scatters));
    op->bytes = is_irregular(kind) ? 0 : has_all ? everyones->first.bytes : own->first.bytes;
    return has_all && !op->in_place ? check_own_block(draft) : SHMCOLL_SUCCESS;
}

INLINE shmcoll_status prepare_alltoall(const struct draft *draft, enum collective kind)
{
    struct op *op = draft->op;
    TRY(all_blocks(draft, kind, &op->recv, &draft->call->recv, 1));
    op->bytes = op->recv.first.bytes;
    op->in_place = draft->call->send.base == draft->binding->in_place;
    if (op->in_place) {
        op->send = op->recv;
        return SHMCOLL_SUCCESS;
    }
    TRY(all_blocks(draft, kind, &op->send, &draft->call->send, 0));
    return check_own_block(draft);
}

/* Lays reduce_scatter's blocks end to end, and returns the whole and this rank's count. */
INLINE shmcoll_status lay_out_operand(const struct draft *draft, enum collective kind,
                                      const void *base, const struct shape *shape, int64_t *total,
                                      int64_t *own)
{
    const struct side *side = &draft->call->recv;
    struct op *op = draft->op;
    if (kind == REDUCE_SCATTER_BLOCK) {
        TRY(make_view(draft, &op->send.first, base, side->count, shape, draft->comm->size));
        op->send.stride = side->count * shape->extent;
        op->result_start = (size_t)draft->comm->rank * op->send.first.bytes;
        *total = (int64_t)((uint64_t)side->count * (uint64_t)draft->comm->size);
        return SHMCOLL_SUCCESS;
    }
    if (unlikely(!side->counts.values))
        return refuse_for(FLAW_OTHER, "the array of counts is null");
    *total = 0;
    for (int rank = 0; rank < draft->comm->size; rank++) {
        const int64_t count = number_at(side->counts, rank);
        TRY(make_view(draft, &draft->views[rank], base, count, shape, 1));
        draft->views[rank].base = displace(draft->views[rank].base, *total * shape->extent);
        if (rank == draft->comm->rank) {
            op->result_start = (size_t)*total * shape->size;
            *own = count;
        }
        *total += count;
    }
    op->send.each = draft->views;
    op->send.listed = draft->comm->size;
    return SHMCOLL_SUCCESS;
}

/* A user's operation on several elements at once cannot be given part of an operand. */
COLD shmcoll_status check_whole_operands(const struct op *op, int ranks);

INLINE shmcoll_status prepare_reduction(const struct draft *draft, enum collective kind)
{
    const struct call *call = draft->call;
    struct op *op = draft->op;
    const struct shape *shape = draft->binding->shape_of(call->recv.type);
    if (unlikely(!shape ||
                 !draft->binding->bind_op(&op->reducer, call->op, call->recv.type, shape)))
        return note_flaw(FLAW_OP);
    if (draft->binding->strict)
        op->operands = operands_of(shape->type, op->reducer.kernel ? op->reducer.builtin : 0);
    if (is_scan(kind) && op->reducer.kernel && op->reducer.builtin == OP_AVG)
        return refuse_for(FLAW_OP, "a scan cannot average");

    const bool may_receive = kind != REDUCE || draft->comm->rank == op->root;
    op->in_place = may_receive && (call->send.base == draft->binding->in_place ||
                                   call->send.base == call->recv.base);
    const void *base = op->in_place ? call->recv.base : call->send.base;
    int64_t total = call->recv.count, own = total;
    op->result_start = 0;
    if (is_reduce_scatter(kind))
        TRY(lay_out_operand(draft, kind, base, shape, &total, &own));
    TRY(make_view(draft, &op->operand, base, total, shape, 1));
    if (may_receive && (kind != EXSCAN || draft->comm->rank > 0))
        TRY(make_view(draft, &op->recv.first, call->recv.base, own, shape, 1));
    op->bytes = op->operand.bytes;
    return likely(op->reducer.kernel) ? SHMCOLL_SUCCESS
                                      : check_whole_operands(op, draft->comm->size);
}

COLD shmcoll_status views_reserve(struct view_store *views, size_t count);

INLINE shmcoll_status op_prepare(struct op *op, enum collective kind, const struct call *call,
                                 const shmcoll_comm *comm, const struct binding *binding,
                                 struct view_store *views)
{
    if (is_inherited(comm->generation))
        return set_flaw(FLAW_OTHER), refuse_inherited();
    if (is_irregular(kind) && unlikely(views->count < 2 * (size_t)most_blocks(comm, kind)))
        TRY(views_reserve(views, 2 * (size_t)most_blocks(comm, kind)));
    const struct draft draft = { binding, call, comm, views->each, op };
    op->team = comm->team;
    op->kind = kind;
    op->root = collective_has_root(kind) ? call->root : 0;
    op->in_place = false;
    op->bytes = 0;
    op->operands = 0;
    op->algorithm = nullptr;
    op->send = op->recv = (struct blocks){};
    if (unlikely(op->root < 0 || op->root >= comm->size))
        return refuse_for(FLAW_ROOT, "root %d is outside a communicator of %d", op->root,
                          comm->size);
    if (kind == BARRIER) {
        op->operand = op->recv.first;
        return SHMCOLL_SUCCESS;
    }
    if (kind == BCAST) {
        TRY(one_block(&draft, &op->recv, &call->recv));
        op->bytes = op->recv.first.bytes;
        return SHMCOLL_SUCCESS;
    }
    if (is_neighbourly(kind))
        return prepare_neighbours(&draft, kind);
    if (is_reduction(kind))
        return prepare_reduction(&draft, kind);
    return is_alltoall(kind) ? prepare_alltoall(&draft, kind) : prepare_fan(&draft, kind);
}

/* On success the request is inactive and holds the call. */
INLINE shmcoll_status request_prepare(shmcoll_request **result, enum collective kind,
                                      const struct call *call, shmcoll_comm *comm,
                                      const struct binding *binding)
{
    shmcoll_request *request;
    if (is_inherited(comm->generation))
        return set_flaw(FLAW_OTHER), refuse_inherited();
    TRY(request_acquire(comm, &request));
    struct op *op = &request->op;
    const shmcoll_status status = op_prepare(op, kind, call, comm, binding, &request->views);
    if (unlikely(status)) {
        request_release(request);
        return status;
    }
    if ((request->holds_shapes = op_may_have_shapes(op, kind)))
        op_visit_shapes(op, shape_retain);
    *result = request;
    return SHMCOLL_SUCCESS;
}

/* Prepares a persistent request on `own`, a fresh duplicate of `origin`, which it takes over. */
shmcoll_status request_prepare_persistent(shmcoll_request **result, enum collective kind,
                                          const struct call *call, shmcoll_comm *origin,
                                          shmcoll_comm *own, const struct binding *binding);
/* Checks a call's arguments and does nothing else. */
shmcoll_status call_check(enum collective kind, const struct call *call, shmcoll_comm *comm,
                          const struct binding *binding, struct op *op);
