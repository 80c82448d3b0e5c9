/* What a program must not notice of the interposer.    guest NAME | --list */
#include "support/footprint.h"
#include "support/mpi_cases.h"

#include <dlfcn.h>
#include <fenv.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>

/* As ctypes finds it: in the MPI library itself, whatever is preloaded. */
static void *in_host(const char *name)
{
    Dl_info library;
    EXPECT(dladdr(dlsym(RTLD_DEFAULT, "MPI_Comm_rank"), &library));
    return dlsym(dlopen(library.dli_fname, RTLD_NOW), name);
}

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define BYPASS(name) \
    ((union { \
         void *address; \
         typeof(name) *call; \
     }){ in_host(#name) } \
         .call)

/* Rank 0 is sure to be waiting before the others begin. */
static void arrive_late(void)
{
    usleep(rank ? 30000 : 0);
}

static void complete_in_host(MPI_Request *request, int style)
{
    MPI_Status status;
    int done = 0, index;
    if (style == 0)
        BYPASS(MPI_Wait)(request, &status);
    while (style == 1 && !done)
        BYPASS(MPI_Test)(request, &done, &status);
    if (style == 2)
        BYPASS(MPI_Waitall)(1, request, &status);
    if (style == 3)
        BYPASS(MPI_Waitany)(1, request, &index, &status);
    while (style == 4 && !done)
        BYPASS(MPI_Testall)(1, request, &done, &status);
}

CASE(requests_completed_behind_our_back, .ranks = 3, ACCELERATES("6 of 6"))
{
    MPI_Request request, persistent;
    int value = 0, sum;
    PERSISTENT(Allreduce)(&value, &sum, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &persistent);
    for (int style = 0; style < 5; style++) {
        value = style + 1;
        arrive_late();
        MPI_Iallreduce(&value, &sum, 1, MPI_INT, MPI_SUM, WORLD, &request);
        complete_in_host(&request, style);
        EXPECT(sum == value * size && request == MPI_REQUEST_NULL);
        value = -style;
        arrive_late();
        MPI_Start(&persistent);
        complete_in_host(&persistent, style);
        EXPECT(sum == value * size);
    }
    value = 7;
    MPI_Start(&persistent);
    MPI_Wait(&persistent, MPI_STATUS_IGNORE);
    value = 9;
    BYPASS(MPI_Start)(&persistent);
    BYPASS(MPI_Wait)(&persistent, MPI_STATUS_IGNORE);
    EXPECT(sum == 9 * size && MPI_Request_free(&persistent) == MPI_SUCCESS);
}

CASE(persistent_request_completed_through_a_copy, .ranks = 2, ACCELERATES("1 of 1"))
{
    MPI_Request persistent;
    int value = 0, sum;
    PERSISTENT(Allreduce)(&value, &sum, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &persistent);
    for (; value < 8; value++) {
        MPI_Start(&persistent);
        MPI_Request copy = persistent;
        for (int i = 0; value % 2 && i < 20; i++)
            PMPI_Barrier(WORLD); /* the host's progress engine ends it */
        MPI_Waitall(1, &copy, (MPI_Status[1]){});
        if (value % 4 < 2)
            MPI_Wait(&persistent, MPI_STATUS_IGNORE);
        EXPECT(sum == value * size && persistent != MPI_REQUEST_NULL);
    }
    EXPECT(MPI_Request_free(&persistent) == MPI_SUCCESS);
}

CASE(communicators_made_and_freed_behind_our_back, .ranks = 2, ACCELERATES("40 of 40"))
{
    for (int round = 0; round < 20; round++) {
        MPI_Comm comm;
        MPI_Comm_dup(WORLD, &comm);
        EXPECT(count_ranks(comm) == size);
        BYPASS(MPI_Comm_free)(&comm);
        BYPASS(MPI_Comm_split)(WORLD, rank, 0, &comm);
        EXPECT(count_ranks(comm) == 1);
        MPI_Comm_free(&comm);
        BYPASS(MPI_Comm_dup)(WORLD, &comm);
        EXPECT(count_ranks(comm) == size);
        MPI_Comm_free(&comm);
    }
}

CASE(background_rounds_as_the_caller, .ranks = 2, ACCELERATES("1 of 1"))
{
    double in = rank ? 0x1p-100 : 1, sum;
    MPI_Request request;
    fesetround(FE_UPWARD);
    arrive_late();
    MPI_Iallreduce(&in, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD, &request);
    fesetround(FE_TONEAREST);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(sum == 1 + 0x1p-52 && fegetround() == FE_TONEAREST);
}

CASE(alloc_mem_is_the_hosts, .ranks = 2, ACCELERATES("1 of 1"))
{
    void *block;
    EXPECT(count_ranks(WORLD) == size);
    const size_t before = shared_bytes(&(long){});
    MPI_Alloc_mem(64 * MIB, MPI_INFO_NULL, &block);
    EXPECT(before && shared_bytes(&(long){}) == before);
    MPI_Free_mem(block);
}

static MPI_Datatype doomed_type;
static MPI_Op doomed_op;

static void add_even_places(void *left, void *right, int *count, MPI_Datatype *type)
{
    int bytes;
    MPI_Type_size(*type, &bytes);
    EXPECT(*count == 1 && bytes == 4 * sizeof(int));
    for (int i = 0; i < 8; i += 2)
        ((int *)right)[i] += ((int *)left)[i];
}

static void *free_while_in_use(void *unused)
{
    usleep(200000);
    MPI_Type_free(&doomed_type);
    MPI_Op_free(&doomed_op);
    for (int length = 1; length < 40; length++) { /* which take the freed memory and handles */
        MPI_Type_contiguous(length, MPI_CHAR, &(MPI_Datatype){});
        memset(zeroed((size_t)length, 16), 0x55, (size_t)length * 16);
    }
    MPI_Send(nullptr, 0, MPI_INT, 0, 0, WORLD);
    return unused;
}

CASE(type_and_op_freed_by_another_thread, .ranks = 2, .uses_threads = true, ACCELERATES("1 of 1"))
{
    int data[8] = { [6] = 5 + rank };
    pthread_t thread;
    MPI_Type_vector(4, 1, 2, MPI_INT, &doomed_type);
    MPI_Type_commit(&doomed_type);
    MPI_Op_create(add_even_places, 1, &doomed_op);
    if (rank == 1)
        pthread_create(&thread, nullptr, free_while_in_use, nullptr);
    else
        MPI_Recv(nullptr, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, data, 1, doomed_type, doomed_op, WORLD);
    if (rank == 1)
        pthread_join(thread, nullptr);
    EXPECT(data[6] == 11);
}

/* Open MPI takes an undistributed axis whole in Fortran order, though it has two processes. */
CASE(undistributed_axis, .ranks = 2, .needs = "openmpi", ACCELERATES("1 of 1"))
{
    int data[28];
    MPI_Datatype type;
    MPI_Type_create_darray(
        6, 0, 2, (int[]){ 7, 4 }, (int[]){ MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_CYCLIC },
        (int[]){ MPI_DISTRIBUTE_DFLT_DARG, 3 }, (int[]){ 2, 3 }, MPI_ORDER_FORTRAN, MPI_INT, &type);
    MPI_Type_commit(&type);
    for (int i = 0; i < 28; i++)
        data[i] = rank ? -1 : i;
    MPI_Bcast(data, 1, type, 0, WORLD);
    for (int i = 0; i < 28; i++)
        EXPECT(data[i] == (rank && i >= 21 ? -1 : i));
}

CASE(forked_child_is_refused, .ranks = 2, ACCELERATES("2 of 2"))
{
    MPI_Comm comm;
    int status;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    if (rank == 0 && fork() == 0)
        _exit(MPI_Barrier(comm) == MPI_SUCCESS);
    EXPECT(rank || (wait(&status) > 0 && status == 0));
    EXPECT(count_ranks(comm) == size && count_ranks(comm) == size);
}

/* There, a communicator without a handler of its own uses the world's. */
CASE(unset_handlers_stay_unset, .ranks = 2, .needs = "mpich", ACCELERATES("1 of 1"))
{
    MPI_Comm early;
    MPI_Comm_dup(WORLD, &early);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    EXPECT(class_of(MPI_Send(nullptr, 0, MPI_INT, size, 0, early)) == MPI_ERR_RANK);
    EXPECT(class_of(MPI_Bcast(nullptr, 0, MPI_INT, size, early)) == MPI_ERR_ROOT);
    EXPECT(count_ranks(early) == size);
}

CASE(negative_colours, .ranks = 3, .needs = "mpich", ACCELERATES("1 of 1"))
{
    MPI_Comm part;
    MPI_Comm_split(WORLD, rank < 2 ? -1 : -12345, 0, &part);
    EXPECT(count_ranks(part) == (rank < 2 ? 2 : 1));
}

static int read_name_and_free(MPI_Comm comm, int, void *request, void *)
{
    char name[MPI_MAX_OBJECT_NAME];
    MPI_Comm_get_name(comm, name, &(int){});
    EXPECT(!strcmp(name, comm == WORLD ? "MPI_COMM_WORLD" : "solver"));
    return MPI_Request_free(request);
}

CASE(delete_callbacks, .ranks = 2, ACCELERATES("2 of 2"))
{
    static MPI_Request requests[2];
    MPI_Comm comms[2] = { WORLD };
    int keyval;
    MPI_Comm_dup(WORLD, &comms[1]);
    MPI_Comm_set_name(comms[1], "solver");
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, read_name_and_free, &keyval, nullptr);
    for (int i = 0; i < 2; i++) {
        PERSISTENT(Barrier)(WORLD, MPI_INFO_NULL, &requests[i]);
        MPI_Comm_set_attr(comms[i], keyval, &requests[i]);
    }
    MPI_Comm_free(&comms[1]);
    EXPECT(requests[1] == MPI_REQUEST_NULL);
}

static void *use_communicators(void *unused)
{
    MPI_Comm copy, part;
    MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_split(copy, 0, -rank, &part);
    EXPECT(count_ranks(part) == size);
    return unused;
}

/* MPICH's own calls overflow such a stack. */
CASE(small_stack, .ranks = 2, .needs = "openmpi", .uses_threads = true, ACCELERATES("1 of 1"))
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 32 * KIB);
    EXPECT(!pthread_create(&thread, &attributes, use_communicators, nullptr));
    pthread_join(thread, nullptr);
}

static bool sums_at_exit;

static __attribute__((destructor(101))) void sum_at_exit(void)
{
    if (!sums_at_exit)
        return;
    arrive_late();
    EXPECT(count_ranks(WORLD) == size);
    MPI_Finalize();
}

CASE(collective_in_a_destructor, .ranks = 2, .starts_itself = true, ACCELERATES("1 of 1"))
{
    start_mpi(MPI_THREAD_SINGLE);
    sums_at_exit = true;
}

static void expect_text(const char *received, size_t sent)
{
    EXPECT(strspn(received, "x") == sent && strspn(received + sent, ".") > 0);
}

CASE(receivers_name_more, .ranks = 3, .prints = "names [0-9]+ bytes but is sent")
{
    enum { ROOM = 300000 };
    static char text[ROOM], all[4][ROOM];
    for (size_t sent = 5; sent < ROOM; sent *= 7) {
        memset(text, rank ? '.' : 'x', ROOM - 1);
        MPI_Bcast(text, rank ? ROOM : (int)sent, MPI_CHAR, 0, WORLD);
        if (rank)
            expect_text(text, sent);
        memset(all, '.', sizeof all - 1);
        MPI_Gather(text, (int)sent, MPI_CHAR, all, ROOM, MPI_CHAR, 0, WORLD);
        for (int from = 0; rank == 0 && from < size; from++)
            expect_text(all[from], sent);
    }
}

CASE(one_rank_errs, .ranks = 3, .prints = "sends itself 16 bytes")
{
    int out[4] = { rank }, in[12];
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank == 1) { /* the others make no such call */
        EXPECT(class_of(MPI_Bcast(out, -1, MPI_INT, 0, WORLD)) == MPI_ERR_COUNT);
        EXPECT(class_of(MPI_Bcast(nullptr, 1, MPI_INT, 0, WORLD)) == MPI_ERR_BUFFER);
        EXPECT(MPI_Bcast(nullptr, 0, MPI_INT, 0, WORLD) == MPI_SUCCESS);
    }
    EXPECT(count_ranks(WORLD) == size);
    EXPECT(class_of(MPI_Gather(out, 4, MPI_INT, in, 1, MPI_INT, 0, WORLD)) ==
           (rank ? MPI_SUCCESS : MPI_ERR_TRUNCATE));
    EXPECT(count_ranks(WORLD) == size);
    EXPECT(class_of(MPI_Bcast(out, rank == 2 ? 1 : 4, MPI_INT, 0, WORLD)) ==
           (rank == 2 ? MPI_ERR_TRUNCATE : MPI_SUCCESS));
    EXPECT(count_ranks(WORLD) == size);
}

static void leave_as_it_is(void *, void *, int *, MPI_Datatype *)
{
}

CASE(one_rank_needs_the_host, .ranks = 2, .fails = true, .prints = "only the host MPI can reduce")
{
    static char data[4096];
    MPI_Op op;
    MPI_Op_create(leave_as_it_is, 1, &op);
    MPI_Allreduce(MPI_IN_PLACE, data, sizeof data, MPI_BYTE, rank ? op : MPI_BOR, WORLD);
}

CASE(many_outstanding_requests, .ranks = 2, .needs = "time", ACCELERATES("100000 of 100000"))
{
    enum { MANY = 100000 };
    MPI_Request *requests = zeroed(MANY, sizeof(MPI_Request));
    int *values = zeroed(MANY, sizeof *values);
    for (int i = 0; i < MANY; i++) {
        values[i] = i * (rank == 0);
        MPI_Ibcast(&values[i], 1, MPI_INT, 0, WORLD, &requests[i]);
    }
    for (int i = MANY; i--;)
        EXPECT(MPI_Wait(&requests[i], MPI_STATUS_IGNORE) == MPI_SUCCESS && values[i] == i);
    free(requests);
    free(values);
}

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
static MPI_Comm open_session(MPI_Session *session)
{
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session);
    MPI_Group_from_session_pset(*session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    return comm;
}

CASE(session_outlives_the_world, .ranks = 2, .starts_itself = true, ACCELERATES("1 of 2"))
{
    MPI_Session session;
    MPI_Request request;
    int sum = 0, one = 1;
    start_mpi(MPI_THREAD_SINGLE);
    MPI_Comm comm = open_session(&session);
    MPI_Allreduce_init(&one, &sum, 1, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL, &request);
    EXPECT(count_ranks(WORLD) == size);
    MPI_Finalize();
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(sum == size);
    MPI_Request_free(&request);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
}

CASE(init_does_not_synchronise, .ranks = 2, .starts_itself = true, .needs = "mpich",
     .prints = "came much later")
{
    MPI_Session session;
    MPI_Comm comm = open_session(&session);
    MPI_Comm_rank(comm, &rank);
    MPI_Barrier(comm);
    usleep(rank ? 1500000 : 0);
    start_mpi(MPI_THREAD_SINGLE);
    EXPECT(count_ranks(WORLD) == size);
    MPI_Comm_free(&comm);
    MPI_Finalize();
    MPI_Session_finalize(&session);
}
#endif

/* ---- The suite runs these across nodes ---- */

CASE(calls_beside_a_pending_idup, .is_driven = true)
{
    MPI_Comm first, second, copy;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm_dup(WORLD, &first);
    MPI_Comm_dup(WORLD, &second);
    if (rank == 0)
        MPI_Comm_idup(first, &copy, &request);
    for (int call = 0; call < 20; call++)
        EXPECT(count_ranks(second) == size);
    if (rank > 0)
        MPI_Comm_idup(first, &copy, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(count_ranks(copy) == size);
}

/* The last rank is slow, and the root tells it how far it has come. */
CASE(root_cannot_run_far_ahead, .is_driven = true)
{
    enum { CALLS = 3000, MOST_LEAD = 1000 };
    int reached = 0;
    if (rank == size - 1) {
        for (const uint64_t end = clock_now() + SECOND; clock_now() < end && !reached;)
            MPI_Iprobe(0, 0, WORLD, &reached, MPI_STATUS_IGNORE);
        EXPECT(!reached);
    }
    for (int call = 0; call < CALLS; call++) {
        int value = rank ? -1 : call;
        if (rank == 0 && call == MOST_LEAD)
            MPI_Send(nullptr, 0, MPI_INT, size - 1, 0, WORLD);
        MPI_Bcast(&value, 1, MPI_INT, 0, WORLD);
        EXPECT(value == call);
    }
    if (rank == size - 1)
        MPI_Recv(nullptr, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    return run_under_mpi(chosen_case(argc, argv));
}
