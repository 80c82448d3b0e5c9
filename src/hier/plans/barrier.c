#include "hier/leaders.h"

static void arrive(struct leg *leg)
{
    struct op *inner = inner_call(leg, REDUCE, leg->leader, 0); /* only the leader has to wait */
    reducer_bind(&inner->reducer, OP_BOR, &basic_shapes[SHMCOLL_BYTE]);
    inner_start(leg);
}

static void depart(struct leg *leg)
{
    node_bcast(leg, leg->leader, nullptr, 0);
}

const struct schedule barrier_across = {
    .algorithm = { .name = "leader_tree",
                   .collectives = BIT(BARRIER),
                   .chosen_for = "every call across nodes",
                   .step = schedule_step },
    .inward = { arrive },
    .across = { leaders_allgather_by_tree },
    .outward = { depart },
};
