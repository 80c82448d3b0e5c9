/* Counts the messages of the busiest leader among 1,000 nodes of 128 ranks, and bounds them. */
#include "sim/cluster.h"

enum { NODES = 1000, RANKS_A_NODE = 128, MOST_MESSAGES = 40 };

void observe_post(const struct channel *, size_t)
{
}

void observe_read(const struct channel *, int)
{
}

static struct wire_counts busiest(enum collective kind, size_t bytes)
{
    static int nodes[NODES * RANKS_A_NODE];
    static struct cluster cluster;
    static char send[16 * MIB], recv[16 * MIB];
    static bool done[NODES];
    for (size_t rank = 0; rank < LENGTH(nodes); rank++)
        nodes[rank] = (int)(rank / RANKS_A_NODE);
    cluster_create(&cluster,
                   (struct cluster_plan){ LENGTH(nodes),
                                          (char *[]){ "SHMCOLL_MEMORY=1m", "SHMCOLL_HEAP=0",
                                                      "SHMCOLL_LEADERS=1", nullptr },
                                          .nodes = nodes, .leaders_only = true });
    cluster.wires.blank = true;
    const struct call call = { { send, (int64_t)bytes / 8, .type = SHMCOLL_INT64 },
                               { recv, (int64_t)bytes / 8, .type = SHMCOLL_INT64 },
                               OP_SUM,
                               NODES / 3 * RANKS_A_NODE };
    for (int node = 0; node < NODES; node++)
        cluster_begin_call(&cluster, node, kind, &call);
    memset(done, 0, sizeof done);
    for (int left = NODES; left;)
        for (int node = 0; node < NODES; node++) {
            left -= !done[node] && (done[node] = op_step(&cluster.ranks[node].op));
            EXPECT(!comm_channel(&cluster.ranks[node].comm)->fault);
        }
    struct wire_counts most = {};
    for (int node = 0; node < NODES; node++) {
        const struct wire_counts counts = wires_counts(&cluster.wires, node * RANKS_A_NODE);
        most = (struct wire_counts){ max_size(most.messages, counts.messages),
                                     max_size(most.bytes, counts.bytes) };
    }
    EXPECT(wires_are_idle(&cluster.wires));
    cluster_destroy(&cluster);
    printf("| %s | %zu | %zu | %zu |\n", collective_name(kind), bytes, most.messages, most.bytes);
    return most;
}

int main(void)
{
    static const enum collective kinds[] = { BARRIER, BCAST,   REDUCE,   ALLREDUCE,
                                             GATHER,  SCATTER, ALLGATHER };
    puts("| Call | Bytes | Messages | Bytes moved |\n|---|---|---|---|");
    for (size_t i = 0; i < LENGTH(kinds); i++)
        EXPECT(busiest(kinds[i], kinds[i] == BARRIER ? 0 : 8).messages <= MOST_MESSAGES);
    EXPECT(busiest(ALLREDUCE, 2 * KIB).messages <= MOST_MESSAGES);
    EXPECT(busiest(ALLREDUCE, 256 * KIB).bytes <= 7 * 256 * KIB);
    EXPECT(busiest(BCAST, 16 * MIB).bytes <= 3 * 16 * MIB + KIB);
    return 0;
}
