/* A communicator's topology, as a neighbourhood. */
#include "mpi/interpose/dispatch.h"

void count_neighbours(MPI_Comm handle, int topology, int rank, int *sources, int *targets)
{
    if (topology == MPI_DIST_GRAPH) {
        host.Dist_graph_neighbors_count(handle, sources, targets, &(int){});
        return;
    }
    if (topology == MPI_CART)
        host.Cartdim_get(handle, sources);
    else
        host.Graph_neighbors_count(handle, rank, sources);
    *targets = *sources *= topology == MPI_CART ? 2 : 1;
}

void *learn_neighbourhood(shmcoll_comm *comm, MPI_Comm handle)
{
    int topology, ins = 0, outs = 0;
    if (comm == interposer.alone || comm_spans_nodes(comm))
        return as_state(NEIGHBOURS_ELSEWHERE);
    if (host.Topo_test(handle, &topology) || topology == MPI_UNDEFINED)
        return as_state(UNSUPPORTED_ARGUMENT);
    count_neighbours(handle, topology, comm->rank, &ins, &outs);
    int *sources = or_abort(calloc(2 * (size_t)(ins + outs) + 1, sizeof(int)));
    int *targets = topology == MPI_DIST_GRAPH ? sources + ins : sources,
        *weights = sources + ins + outs;
    if (topology == MPI_DIST_GRAPH)
        host.Dist_graph_neighbors(handle, ins, sources, weights, outs, targets, weights + ins);
    else if (topology == MPI_GRAPH)
        host.Graph_neighbors(handle, comm->rank, ins, sources);
    for (int i = 0; topology == MPI_CART && i < ins; i += 2)
        host.Cart_shift(handle, i / 2, 1, &sources[i], &sources[i + 1]);
    static_assert(MPI_PROC_NULL < 0, "a negative rank stands for none");
    comm->team->neighbourhood = or_abort(neighbourhood_new(comm->rank, comm->size, sources, ins,
                                                           targets, outs, topology == MPI_CART));
    free(sources);
    return comm;
}
