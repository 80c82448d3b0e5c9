/* Neighbourhood collectives in every form.    neighbours NAME | --list */
#include "support/mpi_cases.h"

enum { MOST_EDGES = 12, KINDS = 5, FORMS = 3, UNTOUCHED = -1 };

/* `blocks` says which of its blocks each source means for us in an alltoall. */
struct edges {
    int ins, outs, sources[MOST_EDGES], blocks[MOST_EDGES];
};

struct side {
    int *values, counts[MOST_EDGES], displs[MOST_EDGES];
    MPI_Aint byte_displs[MOST_EDGES];
    MPI_Datatype types[MOST_EDGES];
};

static int value_of(int sender, int block, int index)
{
    return (index * MOST_EDGES + block) * 64 + sender;
}

static int count_of(int kind, int sender, int block, int longest)
{
    const bool varies = kind != 0 && kind != 2;
    return varies ? longest * ((sender + block + 1) % 3) / 2 : longest;
}

/* Irregular blocks lie in reverse. */
static void lay_out(struct side *side, int kind, int longest)
{
    side->values = malloc(MOST_EDGES * (size_t)longest * sizeof(int));
    memset(side->values, 0xff, MOST_EDGES * (size_t)longest * sizeof(int));
    for (int i = 0; i < MOST_EDGES; i++) {
        side->displs[i] = (kind == 0 || kind == 2 ? i : MOST_EDGES - 1 - i) * longest;
        side->byte_displs[i] = side->displs[i] * (MPI_Aint)sizeof(int);
        side->types[i] = MPI_INT;
    }
}

static void call(int kind, int form, const struct side *s, const struct side *r, int longest,
                 MPI_Comm comm)
{
    MPI_Request request = MPI_REQUEST_NULL;
#define PLAY(name, ...) \
    (form == 0   ? MPI_Neighbor_##name(__VA_ARGS__, comm) \
     : form == 1 ? MPI_Ineighbor_##name(__VA_ARGS__, comm, &request) \
                 : PERSISTENT(Neighbor_##name)(__VA_ARGS__, comm, MPI_INFO_NULL, &request))
    if (kind == 0)
        PLAY(allgather, s->values, longest, MPI_INT, r->values, longest, MPI_INT);
    if (kind == 1)
        PLAY(allgatherv, s->values + s->displs[0], s->counts[0], MPI_INT, r->values, r->counts,
             r->displs, MPI_INT);
    if (kind == 2)
        PLAY(alltoall, s->values, longest, MPI_INT, r->values, longest, MPI_INT);
    if (kind == 3)
        PLAY(alltoallv, s->values, s->counts, s->displs, MPI_INT, r->values, r->counts, r->displs,
             MPI_INT);
    if (kind == 4)
        PLAY(alltoallw, s->values, s->counts, s->byte_displs, s->types, r->values, r->counts,
             r->byte_displs, r->types);
    if (form == 2)
        MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (form == 2)
        MPI_Request_free(&request);
}

static void exchange(MPI_Comm comm, const struct edges *edges, int kind, int form, int longest)
{
    struct side send, recv;
    lay_out(&send, kind, longest);
    lay_out(&recv, kind, longest);
    for (int out = 0; out < MOST_EDGES; out++) {
        send.counts[out] = count_of(kind, rank, out, longest);
        for (int i = 0; i < send.counts[out]; i++)
            send.values[send.displs[out] + i] = value_of(rank, out, i);
    }
    for (int in = 0; in < edges->ins; in++)
        recv.counts[in] =
            count_of(kind, abs(edges->sources[in]), kind < 2 ? 0 : edges->blocks[in], longest);
    call(kind, form, &send, &recv, longest, comm);
    for (int in = 0; in < MOST_EDGES; in++)
        for (int i = 0; i < longest; i++)
            EXPECT(recv.values[recv.displs[in] + i] ==
                   (in >= edges->ins || edges->sources[in] == MPI_PROC_NULL || i >= recv.counts[in]
                        ? UNTOUCHED
                        : value_of(edges->sources[in], kind < 2 ? 0 : edges->blocks[in], i)));
    free(send.values);
    free(recv.values);
}

/* Makes 45 calls. */
static void exchange_in_every_way(MPI_Comm comm, const struct edges *edges)
{
    for (int longest = 2; longest < 100000; longest *= 150)
        for (int i = 0; i < KINDS * FORMS; i++)
            exchange(comm, edges, i % KINDS, i / KINDS, longest);
    MPI_Comm_free(&comm);
}

/* Periodic dimensions of one and two ranks repeat a neighbour. */
CASE(cartesian, .ranks = 4, ACCELERATES("90 of 90"))
{
    for (int periodic = 0; periodic < 2; periodic++) {
        MPI_Comm comm;
        struct edges edges = { .ins = 6, .outs = 6 };
        MPI_Cart_create(WORLD, 3, (int[]){ size / 2, 1, 2 },
                        (int[]){ periodic, periodic, periodic }, 0, &comm);
        for (int in = 0; in < edges.ins; in += 2) {
            MPI_Cart_shift(comm, in / 2, 1, &edges.sources[in], &edges.sources[in + 1]);
            edges.blocks[in] = in + 1;
            edges.blocks[in + 1] = in;
        }
        exchange_in_every_way(comm, &edges);
    }
}

CASE(graph, .ranks = 3, ACCELERATES("45 of 45"))
{
    MPI_Comm comm;
    static const struct edges star[] = { { 3, 3, { 1, 2, 1 }, { 0, 0, 1 } },
                                         { 2, 2, { 0, 0 }, { 0, 2 } },
                                         { 1, 1, { 0 }, { 1 } } };
    MPI_Graph_create(WORLD, 3, (int[]){ 3, 5, 6 }, (int[]){ 1, 2, 1, 0, 0, 0 }, 0, &comm);
    exchange_in_every_way(comm, &star[rank]);
}

/* Edges run one way: twice to each higher rank, and once to itself. The last rank has none. */
CASE(distributed_graph, .ranks = 5, ACCELERATES("45 of 45"))
{
    MPI_Comm comm;
    struct edges edges = {};
    int destinations[MOST_EDGES], weights[MOST_EDGES] = {};
    for (int other = 0; other < size - 1 && rank < size - 1; other++)
        for (int copy = 0; copy < (other == rank ? 1 : 2); copy++) {
            if (other >= rank)
                destinations[edges.outs++] = other;
            if (other <= rank) {
                edges.sources[edges.ins] = other;
                edges.blocks[edges.ins++] = other == rank ? 0 : 2 * (rank - other) - 1 + copy;
            }
        }
    MPI_Dist_graph_create_adjacent(WORLD, edges.ins, edges.sources, weights, edges.outs,
                                   destinations, weights, MPI_INFO_NULL, 0, &comm);
    exchange_in_every_way(comm, &edges);
}

int main(int argc, char **argv)
{
    return run_under_mpi(chosen_case(argc, argv));
}
