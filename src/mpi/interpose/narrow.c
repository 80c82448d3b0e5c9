/*
 * The large-count collectives for a host that lacks them, in terms of the plain ones. Programs such
 * as mpi4py look for these names at run time, and find ours.
 */
#include "mpi/interpose/dispatch.h"
#include "mpi/interpose/signatures.h"

#include <limits.h>

struct narrowing {
    enum collective kind;
    MPI_Comm comm;
    const struct call *call;
    int *arrays; /* room for four, made on use */
    int used, longest;
    bool overflows;
};

enum { send_side, recv_side };

/* A request's arrays are kept until the host hands out its handle again. */
static struct handle_map arrays_in_use;

/* How many entries the side's arrays have on this rank. */
static int length_of(const struct narrowing *state, int side)
{
    int is_inter = 0, rank = 0, size = 0, topology = MPI_UNDEFINED, degrees[2] = {};
    if (state->comm == host.null_comm || host.Comm_rank(state->comm, &rank))
        return 0;
    if (is_neighbourly(state->kind)) {
        if (!host.Topo_test(state->comm, &topology) && topology != MPI_UNDEFINED)
            count_neighbours(state->comm, topology, rank, &degrees[recv_side], &degrees[send_side]);
        return degrees[side];
    }
    host.Comm_test_inter(state->comm, &is_inter);
    if ((collective_has_root(state->kind) && state->call->root != (is_inter ? MPI_ROOT : rank)) ||
        (side == send_side && state->call->send.base == MPI_IN_PLACE))
        return 0;
    (is_inter && !is_reduction(state->kind) ? host.Comm_remote_size : host.Comm_size)(state->comm,
                                                                                      &size);
    return size;
}

static int narrow_one(struct narrowing *state, int64_t number)
{
    state->overflows |= number > INT_MAX || number < INT_MIN;
    return (int)number;
}

static int refuse_overflow(MPI_Comm comm)
{
    say("a count or displacement exceeds an int, and the host MPI has no large-count calls");
    host.Comm_call_errhandler(comm, MPI_ERR_COUNT);
    return MPI_ERR_COUNT;
}

static const int *narrow_all(struct narrowing *state, int side, struct numbers numbers)
{
    if (!state->arrays) {
        state->longest =
            (int)max_size((size_t)length_of(state, send_side), (size_t)length_of(state, recv_side));
        state->arrays = or_abort(calloc(4 * (size_t)state->longest + 1, sizeof(int)));
    }
    int *array = state->arrays + (ptrdiff_t)state->used++ * state->longest;
    for (int i = 0, length = numbers.values ? length_of(state, side) : 0; i < length; i++)
        array[i] = narrow_one(state, number_at(numbers, i));
    return numbers.values ? array : nullptr;
}

static int finish(const struct narrowing *state, int code, const MPI_Request *request)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    int *unused = state->arrays;
    if (unused && request && code == MPI_SUCCESS) {
        pthread_mutex_lock(&lock);
        unused = map_get(&arrays_in_use, (uintptr_t)*request);
        map_set(&arrays_in_use, (uintptr_t)*request, state->arrays);
        pthread_mutex_unlock(&lock);
    }
    free(unused);
    return code;
}

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): some arguments are lists of parameters */
#define FORM(name, more_parameters, more_arguments, request, kind, parameters, arguments, fields) \
    int serve_##name(UNWRAP parameters MPI_Comm comm UNWRAP more_parameters); \
    static int unless_overflown_##name(const struct narrowing *state, \
                                       UNWRAP parameters MPI_Comm comm UNWRAP more_parameters) \
    { \
        return state->overflows ? refuse_overflow(comm) \
                                : serve_##name(UNWRAP arguments comm UNWRAP more_arguments); \
    }

#define FORM_c(name, more_parameters, more_arguments, request, its_kind, parameters, arguments, fields) \
    static int narrow_##name(UNWRAP parameters MPI_Comm comm UNWRAP more_parameters) \
    { \
        struct narrowing state = { its_kind, comm, .call = &(const struct call){ UNWRAP fields } }; \
        const int code = unless_overflown_##name(&state, UNWRAP arguments comm UNWRAP more_arguments); \
        return finish(&state, code, request); \
    } \
    static struct entry name##_entry = { "MPI_" #name "_c", (any_function *)narrow_##name, \
                                         .flags = IS_SUBSTITUTE }; \
    REGISTER_ENTRY(name##_entry)

/* NOLINTEND(bugprone-macro-parentheses) */
#define ALL_FORMS(Name, Iname, suffix, ...) EACH_FORM(FORM##suffix, Name, Iname, __VA_ARGS__)
#define EACH_FORM(X, Name, Iname, ...) \
    X(Name, (), (), nullptr, __VA_ARGS__) \
    X(Iname, (, MPI_Request *request), (, request), request, __VA_ARGS__) \
    X(Name##_init, (, MPI_Info info, MPI_Request *request), (, info, request), request, __VA_ARGS__)

#define ONE_A(s) s##count, s##type
#define MANY_A(s) s##counts, s##displs, s##type
#define TYPED_A(s) s##counts, s##displs, s##types
#define COUNTS_A(s) s##counts, s##type
COLLECTIVES_WITH(, int, int)

#undef ONE_A
#undef MANY_A
#undef TYPED_A
#undef COUNTS_A
#define NARROW(s, array) narrow_all(&state, s##_side, (struct numbers)NUMBERS(s##array))
#define ONE_A(s) narrow_one(&state, s##count), s##type
#define MANY_A(s) NARROW(s, counts), NARROW(s, displs), s##type
#define TYPED_A(s) \
    NARROW(s, counts), (is_neighbourly(state.kind) ? (const void *)s##displs : NARROW(s, displs)), s##types
#define COUNTS_A(s) NARROW(s, counts), s##type
COLLECTIVES_WITH(_c, MPI_Count, MPI_Aint)
