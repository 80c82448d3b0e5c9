/*
 * Long gather and scatter in which all peers copy at once, and none waits for another. The root
 * posts where its blocks lie, each peer has the kernel copy its own, and says whether that worked.
 * The blocks for which it did not then go through shared memory.
 */
#include "coll/algorithms/pairwise.h"

#include <sys/uio.h>
#include <unistd.h>

enum phase { INVITE, ANSWER, REST };
enum { INVITATION_ROUND, ANSWER_ROUND };
#define PAYS_FROM \
    (256 * KIB) /* in all: the root would copy that much while the peers make their calls */
constexpr size_t MOST_AT_ONCE = GIB;

struct invitation {
    int64_t pid;
    /* A pid may name another process in the peer's namespace, but that will not hold the token. */
    uint64_t token;
    const uint64_t *token_address;
    char *blocks[]; /* by rank; null for one with gaps */
};

struct kernel_copy {
    uint64_t token;
    bool worked;
};

static size_t invitation_bytes(const struct op *op)
{
    return sizeof(struct invitation) + (size_t)op_channel(op)->size * sizeof(char *);
}

static bool invite(struct op *op)
{
    struct channel *channel = op_channel(op);
    struct kernel_copy *state = op->team->state;
    struct outgoing outgoing;
    if (!message_open(channel, INVITATION_ROUND, invitation_bytes(op), &everyone, &outgoing))
        return false;
    struct invitation *invitation = (struct invitation *)outgoing.bytes;
    state->token = hash_mix(channel->peers[op->root].board_id, clock_now());
    *invitation = (struct invitation){ getpid(), state->token, &state->token };
    for (int rank = 0; rank < channel->size; rank++) {
        const struct view block = block_of(op->kind == GATHER ? &op->recv : &op->send, rank);
        invitation->blocks[rank] = block.shape ? nullptr : block.base;
    }
    channel->exposed = op->kind == GATHER;
    message_post(channel, &outgoing, channel->signature);
    return true;
}

static bool copy_through_kernel(pid_t pid, bool writes, char *ours, char *theirs, size_t bytes)
{
    for (size_t done = 0; done < bytes; done += MOST_AT_ONCE) {
        const size_t count = min_size(bytes - done, MOST_AT_ONCE);
        const struct iovec local = { ours + done, count }, remote = { theirs + done, count };
        if ((writes ? process_vm_writev(pid, &local, 1, &remote, 1, 0)
                    : process_vm_readv(pid, &local, 1, &remote, 1, 0)) != (ssize_t)count)
            return false;
    }
    return true;
}

/* A root whose call has failed has its buffer back. Its side of this is await_writers. */
static bool root_is_in_call(const struct op *op)
{
    const struct channel *channel = op_channel(op);
    const struct board *root = channel->peers[op->root].board;
    atomic_thread_fence(memory_order_seq_cst);
    return !load_relaxed(&root->fault) &&
           key_before(load_relaxed(&root->consumed), calls_later(channel->call_key, 1));
}

static bool copy_own_block(struct op *op, const struct invitation *invitation)
{
    struct board *board = op_channel(op)->board;
    const bool writes = op->kind == GATHER;
    const struct view *own = writes ? &op->send.first : &op->recv.first;
    char *theirs = invitation->blocks[op_channel(op)->rank];
    const pid_t pid = (pid_t)invitation->pid;
    uint64_t token = ~invitation->token;
    if (!theirs || own->shape || op->team->kernel_copies_refused)
        return false;
    store_relaxed(&board->writing, writes);
    const bool worked = root_is_in_call(op) &&
                        copy_through_kernel(pid, false, (char *)&token,
                                            (char *)invitation->token_address, sizeof token) &&
                        token == invitation->token &&
                        copy_through_kernel(pid, writes, own->base, theirs, op->bytes) &&
                        root_is_in_call(op);
    store_release(&board->writing, false);
    op->team->kernel_copies_refused = token != invitation->token;
    return worked;
}

static bool take_up(struct op *op)
{
    struct channel *channel = op_channel(op);
    const struct slot *slot =
        message_peek(channel, op->root, INVITATION_ROUND, channel->signature, 0);
    if (!slot)
        return false;
    ((struct kernel_copy *)op->team->state)->worked =
        copy_own_block(op, (const struct invitation *)channel_bytes(channel, slot));
    message_release(channel, op->root, slot, 0);
    channel_consumed(channel, INVITATION_ROUND);
    return true;
}

static bool collect_answers(struct op *op)
{
    struct channel *channel = op_channel(op);
    const struct view answers = plain_view(op->team->scratch, (size_t)channel->size);
    const struct view from = block_of(&op->send, op->root), to = block_of(&op->recv, op->root);
    while (!op->in_place && copy_own_chunk(op, &to, &from))
        continue;
    for (int *peer = &op->cursor.in.turn; *peer < channel->size; ++*peer)
        if (*peer != op->root &&
            !receive_piece(op, ANSWER_ROUND, *peer, &answers, (size_t)*peer, 1, channel->signature))
            return false;
    channel_consumed(channel, ANSWER_ROUND);
    channel->exposed = false;
    op->cursor.in.turn = 0;
    return true;
}

static bool kernel_copy_step(struct op *op)
{
    const struct kernel_copy *state = op->team->state;
    const bool is_root = op_channel(op)->rank == op->root;
    struct peers root;
    if (op->cursor.phase == INVITE) {
        if (!(is_root ? invite(op) : take_up(op)))
            return false;
        op->cursor.phase = ANSWER;
    }
    if (op->cursor.phase == ANSWER) {
        if (is_root ? !collect_answers(op)
                    : !send_bytes(op, ANSWER_ROUND, one_peer(&root, op->root),
                                  (const char *)&state->worked, 1))
            return false;
        op->cursor.phase = REST;
    }
    return (!is_root && state->worked) || fan_long_blocks(op, 0, (const bool *)op->team->scratch);
}

/*
 * The kernel takes two or three times as long as a copy through shared memory does. Ranks that take
 * turns gain only once the second copy would come from beyond their own cache.
 */
static struct sizes preferred(const struct op *op)
{
    const size_t ranks = (size_t)op_channel(op)->size;
    const size_t from = op->team->crowded ? 4 * op_channel(op)->chunk : PAYS_FROM / ranks;
    return ranks > 4 ? (struct sizes){ from, SIZE_MAX } : NEVER;
}

static bool applies(const struct op *op)
{
    return invitation_bytes(op) <= op_channel(op)->chunk &&
           (op->kind == SCATTER || op->team->peers_may_write);
}

static void plan(struct op *op)
{
    if (op_channel(op)->rank == op->root &&
        !team_reserve_scratch(op->team, (size_t)op_channel(op)->size))
        op->step = failed_step;
}

const struct algorithm kernel_copy = {
    .name = "kernel_copy",
    .collectives = BIT(GATHER) | BIT(SCATTER),
    .flags = SENDS_TO_EACH,
    .chosen_for = "over 4 ranks, from 256 KiB in all or, on too few CPUs, from 4 chunks each; "
                  "gathers only if no rank can be expelled",
    .preferred = preferred,
    .applies = applies,
    .plan = plan,
    .step = kernel_copy_step,
};
