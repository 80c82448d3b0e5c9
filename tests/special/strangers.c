/* A second user tries to get the segment, to pose as rank 0, and to jam the rendezvous. Needs root.
 */
#include "shm/rendezvous.h"
#include "support/ranks.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { STRANGER = 54321 };
static struct {
    _Atomic pid_t first_pid;
    _Atomic int stage;
} *shared;

static void await_stage(int stage)
{
    while (shared->stage < stage)
        usleep(1000);
}

static int connect_to(const struct rendezvous_address *rendezvous)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    memcpy(address.sun_path + 1, rendezvous->text, strlen(rendezvous->text));
    const int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    EXPECT(fd >= 0);
    EXPECT(connect(fd, (struct sockaddr *)&address, (socklen_t)(3 + strlen(rendezvous->text))) ==
           0);
    return fd;
}

static void intrude(const char *name)
{
    /* The decoy has the address that our victim's ranks search for. */
    struct rendezvous decoy;
    OK(rendezvous_open(&decoy, name));
    const size_t prefix = (size_t)(strrchr(decoy.address.text, '.') - decoy.address.text);
    rendezvous_close(&decoy);
    EXPECT(setgid(STRANGER) == 0 && setuid(STRANGER) == 0);
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    memcpy(address.sun_path + 1, decoy.address.text, prefix + 1);
    decoy.fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    EXPECT(decoy.fd >= 0);
    EXPECT(bind(decoy.fd, (struct sockaddr *)&address, (socklen_t)(4 + prefix)) == 0);
    EXPECT(listen(decoy.fd, 1) == 0);
    shared->stage = 1;

    struct rendezvous_address real = { "" };
    while (!*real.text) {
        FILE *sockets = fopen("/proc/net/unix", "r");
        EXPECT(sockets);
        for (char line[256], *found; fgets(line, sizeof line, sockets);)
            if ((found = strstr(line, address.sun_path + 1)) && strlen(found) > prefix + 2)
                snprintf(real.text, sizeof real.text, "%.*s", (int)strlen(found) - 1, found);
        fclose(sockets);
    }
    for (int i = 0; i < 200; i++) { /* the connections stay open */
        char byte;
        const int fd = connect_to(&real);
        send(fd, "\xff\x00garbage", 9, MSG_NOSIGNAL);
        EXPECT(recv(fd, &byte, 1, 0) <= 0);
    }
    for (int fd = 0; fd < 16; fd++) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%d/fd/%d", shared->first_pid, fd);
        EXPECT(open(path, O_RDONLY) < 0);
    }
    shared->stage = 2;
    await_stage(3);
}

static void play(const char *name, int rank, int size)
{
    shmcoll_comm *world;
    if (rank == size - 1) {
        intrude(name);
        return;
    }
    if (rank == 0)
        shared->first_pid = getpid();
    await_stage(rank + 1);
    OK(shmcoll_join(name, rank, size - 1, &world));
    OK(shmcoll_barrier(world));
    shared->stage = 3;
}

int main(void)
{
    shared = map_shared(sizeof *shared);
    run_ranks(3, play, 0);
    return 0;
}
