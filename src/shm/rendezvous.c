#include "shm/rendezvous.h"
#include "base/descriptor.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { CALLERS_AT_A_TIME = 64, SOCKET_TYPE = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK };

/* A one-byte message that carries one descriptor. */
struct envelope {
    char byte;
    struct iovec vector;
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr message;
};

static struct cmsghdr *envelope_init(struct envelope *envelope)
{
    memset(envelope, 0, sizeof *envelope);
    envelope->vector = (struct iovec){ &envelope->byte, 1 };
    envelope->message = (struct msghdr){ .msg_iov = &envelope->vector,
                                         .msg_iovlen = 1,
                                         .msg_control = envelope->control,
                                         .msg_controllen = sizeof envelope->control };
    return (struct cmsghdr *)envelope->control;
}

static struct rendezvous_address address_prefix(const char *job_name)
{
    const uint64_t hash = hash_text(hash_mix(1, geteuid()), job_name);
    struct rendezvous_address address = { "" };
    snprintf(address.text, sizeof address.text, "shmcoll.%016" PRIx64 ".", hash);
    return address;
}

static socklen_t socket_address(struct sockaddr_un *out, const struct rendezvous_address *address)
{
    const size_t length = strnlen(address->text, sizeof address->text);
    *out = (struct sockaddr_un){ .sun_family = AF_UNIX };
    memcpy(out->sun_path + 1, address->text, length);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

static bool is_our_user(int connection)
{
    struct ucred peer;
    socklen_t length = sizeof peer;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 &&
           peer.uid == geteuid();
}

shmcoll_status rendezvous_open(struct rendezvous *rendezvous, const char *job_name)
{
    uint64_t secret;
    *rendezvous = (struct rendezvous){ -1, address_prefix(job_name) };
    if (getrandom(&secret, sizeof secret, 0) != sizeof secret)
        return system_failed("draw a random address");
    const size_t used = strlen(rendezvous->address.text);
    snprintf(rendezvous->address.text + used, sizeof rendezvous->address.text - used, "%016" PRIx64,
             secret);

    struct sockaddr_un address;
    const socklen_t length = socket_address(&address, &rendezvous->address);
    rendezvous->fd = descriptor_keep(socket(AF_UNIX, SOCKET_TYPE, 0)).fd;
    if (rendezvous->fd >= 0 && bind(rendezvous->fd, (struct sockaddr *)&address, length) == 0 &&
        listen(rendezvous->fd, SOMAXCONN) == 0)
        return SHMCOLL_SUCCESS;
    set_system_error("listen on a Unix socket");
    rendezvous_close(rendezvous);
    return SHMCOLL_ERR_SYSTEM;
}

void rendezvous_serve(const struct rendezvous *rendezvous, int fd, int milliseconds)
{
    poll(&(struct pollfd){ rendezvous->fd, POLLIN, 0 }, 1, milliseconds);
    for (int served = 0; served < CALLERS_AT_A_TIME; served++) {
        const int caller = accept4(rendezvous->fd, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (caller < 0)
            return;
        struct envelope envelope;
        struct cmsghdr *control = envelope_init(&envelope);
        control->cmsg_len = CMSG_LEN(sizeof fd);
        control->cmsg_level = SOL_SOCKET;
        control->cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(control), &fd, sizeof fd);
        if (is_our_user(caller))
            sendmsg(caller, &envelope.message, MSG_NOSIGNAL);
        close(caller);
    }
}

void rendezvous_close(struct rendezvous *rendezvous)
{
    if (rendezvous->fd >= 0)
        close(rendezvous->fd);
    rendezvous->fd = -1;
}

static int receive_descriptor(int connection, uint64_t deadline)
{
    struct envelope envelope;
    struct cmsghdr *control = envelope_init(&envelope);
    while (poll(&(struct pollfd){ connection, POLLIN, 0 }, 1, 10) <= 0)
        if (clock_now() > deadline)
            return -1;
    int fd = -1;
    if (recvmsg(connection, &envelope.message, MSG_CMSG_CLOEXEC) == 1 &&
        control->cmsg_type == SCM_RIGHTS && control->cmsg_len == CMSG_LEN(sizeof fd))
        memcpy(&fd, CMSG_DATA(control), sizeof fd);
    return fd;
}

/* Gives up on a full backlog after `patience`: the rendezvous may be a stranger's decoy. */
static int call(const struct rendezvous_address *rendezvous, uint64_t patience, uint64_t deadline)
{
    struct sockaddr_un address;
    const socklen_t length = socket_address(&address, rendezvous);
    const int connection = descriptor_keep(socket(AF_UNIX, SOCKET_TYPE, 0)).fd;
    if (connection < 0)
        return -1;
    int refused;
    while ((refused = connect(connection, (struct sockaddr *)&address, length)) &&
           errno == EAGAIN && clock_now() < patience)
        clock_sleep(MILLISECOND);
    const int fd =
        !refused && is_our_user(connection) ? receive_descriptor(connection, deadline) : -1;
    close(connection);
    return fd;
}

int rendezvous_call(const struct rendezvous_address *address, uint64_t deadline)
{
    return call(address, deadline, deadline);
}

int rendezvous_search(const char *job_name, uint64_t deadline)
{
    const struct rendezvous_address prefix = address_prefix(job_name);
    FILE *sockets = fopen("/proc/net/unix", "re");
    int fd = -1;
    for (char line[256]; sockets && fd < 0 && fgets(line, sizeof line, sockets);) {
        const char *found = strstr(line, prefix.text);
        if (!found)
            continue;
        struct rendezvous_address address;
        snprintf(address.text, sizeof address.text, "%.*s", (int)strcspn(found, "\n"), found);
        fd = call(&address, 0, deadline);
    }
    if (sockets)
        fclose(sockets);
    return fd;
}
