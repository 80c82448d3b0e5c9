/* The interposer, case by case.    cases NAME | --list */
#include "support/mpi_cases.h"

#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

CASE(plain, .ranks = 2, ACCELERATES("2 of 2"))
{
    EXPECT(count_ranks(WORLD) == size);
    MPI_Barrier(WORLD);
}

CASE(serves_host_traffic, .ranks = 2, ACCELERATES("2 of 2"))
{
    char *data = zeroed(4 * MIB, 1);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Win window;
    data[4 * MIB - 1] = (char)rank;
    if (rank == 0)
        MPI_Irecv(data, 4 * MIB, MPI_BYTE, 1, 0, WORLD, &request);
    else if (rank == 1)
        MPI_Ssend(data, 4 * MIB, MPI_BYTE, 0, 0, WORLD);
    MPI_Barrier(WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_create(data, 4 * MIB, 1, MPI_INFO_NULL, WORLD, &window);
    for (int i = 0; rank == 1 && i < 100; i++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Put(&(char){ 7 }, 1, MPI_BYTE, 0, i, 1, MPI_BYTE, window);
        MPI_Win_unlock(0, window);
    }
    MPI_Barrier(WORLD);
    MPI_Win_free(&window);
    EXPECT(rank > 0 || (data[4 * MIB - 1] == 1 && data[99] == 7));
    free(data);
}

/* Each rank blocks in the host until its right neighbour's Wait has ended. */
CASE(advances_in_background, .ranks = 4, ACCELERATES("2 of 2"))
{
    enum { COUNT = 1 << 20 };
    int *data = zeroed((size_t)2 * COUNT, sizeof *data),
        *spaced = zeroed((size_t)2 * COUNT, sizeof *data);
    MPI_Datatype strided;
    MPI_Request requests[2];
    for (int i = 0; i < 2 * COUNT; i++)
        data[i] = spaced[i] = i * (rank == 0);
    MPI_Type_vector(COUNT, 1, 2, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    MPI_Iallreduce(MPI_IN_PLACE, data, COUNT, MPI_INT, MPI_SUM, WORLD, &requests[0]);
    MPI_Ibcast(spaced, 1, strided, 0, WORLD, &requests[1]);
    MPI_Type_free(&strided);
    MPI_Recv(nullptr, 0, MPI_INT, rank + 1 < size ? rank + 1 : MPI_PROC_NULL, 0, WORLD,
             MPI_STATUS_IGNORE);
    MPI_Waitall(2, requests, (MPI_Status[2]){});
    MPI_Send(nullptr, 0, MPI_INT, rank ? rank - 1 : MPI_PROC_NULL, 0, WORLD);
    for (int i = 0; i < COUNT; i++)
        EXPECT(data[i] == i && spaced[i] == (rank && i % 2 ? 0 : i));
    free(data);
    free(spaced);
}

static void *use_own_communicator(void *comm)
{
    usleep((useconds_t)(scramble((uintptr_t)comm + (uint64_t)rank) % 3000));
    for (int i = 0; i < 100; i++) {
        MPI_Request request;
        EXPECT(count_ranks(*(MPI_Comm *)comm) == size);
        MPI_Ibarrier(*(MPI_Comm *)comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    return nullptr;
}

/* MPI_Comm_idup leaves the set-up to the threads' first calls. */
CASE(threads, .ranks = 2, ACCELERATES("800 of 800"), .uses_threads = true)
{
    MPI_Comm comms[4];
    pthread_t workers[4];
    for (int i = 0; i < 4; i++) {
        MPI_Request request;
        MPI_Comm_idup(WORLD, &comms[i], &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    for (int i = 0; i < 4; i++)
        pthread_create(&workers[i], nullptr, use_own_communicator, &comms[(i + rank) % 4]);
    for (int i = 0; i < 4; i++)
        pthread_join(workers[i], nullptr);
}

static void hold_communicators(int live)
{
    static MPI_Comm comms[1900];
    for (int i = 0; i < live; i++) {
        MPI_Comm_dup(WORLD, &comms[i]);
        EXPECT(count_ranks(comms[i]) == size);
    }
    for (int i = 0; i < live; i++)
        MPI_Comm_free(&comms[i]);
}

CASE(many_communicators, .ranks = 2, ACCELERATES("1900 of 1900"))
{
    hold_communicators(1900);
}

CASE(some_communicators, .ranks = 2, .environment = "SHMCOLL_MEMORY=4m",
     .prints = "SHMCOLL_MEMORY is used up")
{
    hold_communicators(60);
}

/* Handles are reused for communicators of other sizes. */
CASE(churn, .ranks = 2, ACCELERATES("66666 of 66666"), .needs = "time")
{
    for (int i = 0; i < 100000; i++) {
        MPI_Comm comm;
        MPI_Comm_dup(i % 3 ? WORLD : MPI_COMM_SELF, &comm);
        EXPECT(count_ranks(comm) == (i % 3 ? size : 1));
        MPI_Comm_free(&comm);
    }
}

CASE(intercommunicator, .ranks = 3, ACCELERATES("2 of 4"))
{
    MPI_Comm half, inter, merged;
    MPI_Comm_split(WORLD, rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, !(rank % 2), 0, &inter);
    EXPECT(count_ranks(inter) == size - count_ranks(half));
    MPI_Intercomm_merge(inter, rank % 2, &merged);
    EXPECT(count_ranks(merged) == size);
}

CASE(erroneous_calls, .ranks = 2, ACCELERATES("1 of 2"), .needs = "checks")
{
    int x[2] = {}, y[2];
    MPI_Request request;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    EXPECT(class_of(MPI_Bcast(x, -1, MPI_INT, 0, WORLD)) == MPI_ERR_COUNT);
    EXPECT(class_of(MPI_Bcast(x, 1, MPI_INT, size, WORLD)) == MPI_ERR_ROOT);
    EXPECT(class_of(MPI_Bcast(x, 1, MPI_DATATYPE_NULL, 0, WORLD)) == MPI_ERR_TYPE);
    EXPECT(class_of(MPI_Allreduce(x, y, 1, MPI_FLOAT, MPI_BAND, WORLD)) == MPI_ERR_OP);
    EXPECT(class_of(MPI_Allreduce(x, x, 2, MPI_INT, MPI_SUM, WORLD)) == MPI_ERR_BUFFER);
    EXPECT(class_of(MPI_Barrier(MPI_COMM_NULL)) == MPI_ERR_COMM);
    if (rank > 0) /* so that rank 0's request is still active */
        MPI_Recv(nullptr, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Ibarrier(WORLD, &request);
    EXPECT(class_of(MPI_Cancel(&request)) == MPI_ERR_REQUEST);
    EXPECT(rank > 0 || class_of(MPI_Request_free(&request)) == MPI_ERR_REQUEST);
    if (rank == 0)
        MPI_Send(nullptr, 0, MPI_INT, 1, 0, WORLD);
    EXPECT(class_of(MPI_Start(&request)) == MPI_ERR_REQUEST);
    MPI_Request copy = request;
    EXPECT(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    EXPECT(class_of(MPI_Wait(&copy, MPI_STATUS_IGNORE)) == MPI_ERR_REQUEST);
}

CASE(mismatch, .ranks = 2, .fails = true,
     .prints = "called (bcast .* allreduce|allreduce .* bcast)")
{
    int x[2] = {};
    if (rank == 0)
        MPI_Allreduce(MPI_IN_PLACE, x, 2, MPI_INT, MPI_SUM, WORLD);
    else
        MPI_Bcast(x, 1, MPI_INT, 0, WORLD);
}

static int count_in_callback(MPI_Comm comm, int, void *, void *)
{
    EXPECT(count_ranks(comm == MPI_COMM_SELF ? WORLD : comm) == size);
    return MPI_SUCCESS;
}

static int count_copies(MPI_Comm, int, void *copies, void *, void *, int *copied)
{
    ++*(int *)copies;
    *copied = 0;
    return MPI_SUCCESS;
}

CASE(callbacks, .ranks = 2, ACCELERATES("3 of 3"))
{
    static int copies;
    int keyval;
    MPI_Comm comm;
    MPI_Comm_create_keyval(count_copies, count_in_callback, &keyval, &copies);
    MPI_Comm_set_attr(MPI_COMM_SELF, keyval, nullptr);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_attr(comm, keyval, nullptr);
    EXPECT(count_ranks(comm) == size && copies == 0);
    MPI_Comm_free(&comm);
}

/* Under MPICH, rank 0's callback runs only when its request lets go of the communicator. */
CASE(late_callback, .ranks = 2, ACCELERATES("3 of 3"))
{
    int keyval, copies;
    MPI_Comm comm;
    MPI_Request request;
    MPI_Comm_create_keyval(count_copies, count_in_callback, &keyval, &copies);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_attr(comm, keyval, nullptr);
    if (rank == 0)
        MPI_Recv_init(nullptr, 0, MPI_INT, 1, 0, comm, &request);
    MPI_Comm_free(&comm);
    if (rank == 0)
        MPI_Request_free(&request);
    plain();
}

/* Rank 1 does neither until rank 0 has returned from both. */
CASE(free_and_idup, .ranks = 2, ACCELERATES("2 of 2"))
{
    MPI_Comm comm, copy;
    MPI_Request request;
    MPI_Comm_dup(WORLD, &comm);
    EXPECT(count_ranks(comm) == size);
    MPI_Recv(nullptr, 0, MPI_INT, rank ? 0 : MPI_PROC_NULL, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Comm_free(&comm);
    MPI_Comm_idup(WORLD, &copy, &request);
    MPI_Send(nullptr, 0, MPI_INT, rank ? MPI_PROC_NULL : 1, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(count_ranks(copy) == size);
}

CASE(file_request, .ranks = 2, .prints = "ibarrier +1 +0")
{
    static char data[1000];
    char path[256];
    MPI_File file;
    MPI_Request requests[2];
    snprintf(path, sizeof path, "%s/mpi-io", getenv("WORK"));
    MPI_File_open(WORLD, path, MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_iwrite_all(file, data, sizeof data, MPI_BYTE, &requests[0]);
    if (rank > 0)
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Ibarrier(WORLD, &requests[1]);
    EXPECT(MPI_Waitall(2, requests, (MPI_Status[2]){}) == MPI_SUCCESS);
    MPI_File_close(&file);
}

static void expect_whole(void *, void *, int *count, MPI_Datatype *)
{
    EXPECT(*count == 1500);
}

CASE(struct_as_bytes, .ranks = 2, ACCELERATES("1 of 1"))
{
    static char data[1500];
    MPI_Op op;
    MPI_Op_create(expect_whole, 1, &op);
    MPI_Allreduce(MPI_IN_PLACE, data, sizeof data, MPI_BYTE, op, WORLD);
    MPI_Op_free(&op);
}

CASE(forks, .ranks = 2, ACCELERATES("2 of 2"))
{
    char *block;
    MPI_Alloc_mem(MIB, MPI_INFO_NULL, &block);
    *block = 1;
    const pid_t child = fork();
    if (child == 0) {
        EXPECT((*block)++ == 1);
        exit(0);
    }
    EXPECT(waitpid(child, nullptr, 0) == child &&
           system("ls / >/dev/null") == 0); /* NOLINT(cert-env33-c,*-command-processor) */
    EXPECT(*block == 1);
    MPI_Free_mem(block);
    plain();
}

CASE(beyond_2_gib, .ranks = 2, ACCELERATES("1 of 1"), .needs = "time")
{
    const size_t count = 2 * GIB / 8 + 3;
    int64_t *data = zeroed(count, sizeof *data);
    for (size_t i = 0; rank == 0 && i < count; i += 511)
        data[i] = (int64_t)i;
#if MPI_VERSION >= 4
    MPI_Bcast_c(data, (MPI_Count)count * 8, MPI_BYTE, 0, WORLD);
#else
    MPI_Bcast(data, (int)count, MPI_INT64_T, 0, WORLD);
#endif
    for (size_t i = 0; i < count; i += 511)
        EXPECT(data[i] == (int64_t)i);
    free(data);
}

CASE(one_bcast, .is_driven = true)
{
    char *data = zeroed(16 * MIB, 1);
    data[16 * MIB - 1] = (char)rank;
    MPI_Bcast(data, 16 * MIB, MPI_BYTE, 1, WORLD);
    EXPECT(data[16 * MIB - 1] == 1);
    free(data);
}

/* The leader stays out of MPI until a rank of the other node has left the barrier. */
CASE(late_leader, .is_driven = true)
{
    char flag[256];
    snprintf(flag, sizeof flag, "%s/left-barrier", getenv("WORK"));
    usleep(rank == 0 ? 100000 : 0);
    MPI_Barrier(WORLD);
    if (rank == size - 1)
        EXPECT(mknod(flag, S_IFREG | 0600, 0) == 0);
    while (rank == 0 && unlink(flag) != 0)
        usleep(1000);
}

CASE(short_block, .is_driven = true)
{
    int mine[2] = {}, all[8], counts[] = { 2, 2, 2, 2 }, displs[] = { 0, 2, 4, 6 };
    MPI_Gatherv(mine, rank == 2 ? 1 : 2, MPI_INT, all, counts, displs, MPI_INT, 0, WORLD);
}

CASE(death, .is_driven = true)
{
    MPI_Barrier(WORLD);
    if (rank == size - 1)
        raise(SIGKILL);
    count_ranks(WORLD);
}

CASE(stall, .ranks = 2, .environment = "SHMCOLL_STALL_TIMEOUT=0.5",
     .prints = "rank 1 .pid [0-9]+. has had no heartbeat")
{
    const pid_t self = getpid();
    MPI_Barrier(WORLD);
    if (rank == 1 && fork() == 0) {
        kill(self, SIGSTOP);
        usleep(1500000);
        _exit(kill(self, SIGCONT));
    }
    wait(nullptr);
    MPI_Barrier(WORLD);
}

CASE(spawn, .is_driven = true)
{
    MPI_Comm inter, merged;
    char *arguments[] = { (char *)"spawn", nullptr }, program[4096] = "";
    MPI_Comm_get_parent(&inter);
    const int spawned = inter != MPI_COMM_NULL;
    EXPECT(readlink("/proc/self/exe", program, sizeof program - 1) > 0);
    if (!spawned)
        MPI_Comm_spawn(program, arguments, 1, MPI_INFO_NULL, 0, WORLD, &inter, MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(inter, spawned, &merged);
    EXPECT(count_ranks(merged) == 3 && count_ranks(WORLD) == size);
    MPI_Comm_free(&merged);
    MPI_Comm_disconnect(&inter);
}

#if MPI_VERSION >= 4
CASE(sessions_only, .ranks = 2, .starts_itself = true)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    MPI_Comm_size(comm, &size);
    EXPECT(count_ranks(comm) == size);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    EXPECT(MPI_Session_finalize(&session) == MPI_SUCCESS);
}
#endif

CASE(moving_data_raises_no_floating_point_flag, .ranks = 2, ACCELERATES("100 of 100"))
{
    static char bytes[100000];
    feclearexcept(FE_ALL_EXCEPT);
    for (int call = 0; call < 100; call++)
        MPI_Bcast(bytes, sizeof bytes, MPI_BYTE, 0, WORLD);
    EXPECT(!fetestexcept(FE_ALL_EXCEPT));
}

/* In its 256th one-way call, a sender waits for receivers that lag. */
CASE(alltoallv_after_running_ahead, .is_driven = true)
{
    int send[4], recv[4], ones[] = { 1, 1, 1, 1 }, displs[] = { 0, 1, 2, 3 };
    for (int call = 0; call < 255; call++) {
        usleep(call == 120 && rank >= 2 ? 500000 : 0);
        MPI_Bcast(send, 1, MPI_INT, 1, WORLD);
    }
    for (int peer = 0; peer < size; peer++)
        send[peer] = 10 * rank + peer;
    MPI_Alltoallv(send, ones, displs, MPI_INT, recv, ones, displs, MPI_INT, WORLD);
    for (int peer = 0; peer < size; peer++)
        EXPECT(recv[peer] == 10 * peer + rank);
}

int main(int argc, char **argv)
{
    return run_under_mpi(chosen_case(argc, argv));
}
