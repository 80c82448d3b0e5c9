#include "support/faulty.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

thread_local long calls_until_fault = -1;
bool fault_was_reached;

/* Visible, since the linker also resolves an MPI library's references against the wrappers. */
/* NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses): the linker's names */
#define WRAP(type, name, failure, parameters, arguments) \
    type __real_##name parameters; \
    __attribute__((visibility("default"))) type __wrap_##name parameters; \
    type __wrap_##name parameters \
    { \
        if (calls_until_fault-- != 0) \
            return __real_##name arguments; \
        fault_was_reached = true; \
        errno = ENOMEM; \
        return failure; \
    }

/* clang-format off */
WRAP(void *, malloc, nullptr, (size_t a), (a))
WRAP(void *, calloc, nullptr, (size_t a, size_t b), (a, b))
WRAP(void *, mmap, MAP_FAILED, (void *a, size_t b, int c, int d, int e, off_t f), (a, b, c, d, e, f))
WRAP(FILE *, fopen, nullptr, (const char *a, const char *b), (a, b))
WRAP(void *, dlopen, nullptr, (const char *a, int b), (a, b))
WRAP(int, memfd_create, -1, (const char *a, unsigned b), (a, b))
WRAP(int, fchmod, -1, (int a, mode_t b), (a, b))
WRAP(int, fstat, -1, (int a, struct stat *b), (a, b))
WRAP(int, ftruncate, -1, (int a, off_t b), (a, b))
WRAP(int, fallocate, -1, (int a, int b, off_t c, off_t d), (a, b, c, d))
WRAP(int, socket, -1, (int a, int b, int c), (a, b, c))
WRAP(int, bind, -1, (int a, const void *b, socklen_t c), (a, b, c))
WRAP(int, connect, -1, (int a, const void *b, socklen_t c), (a, b, c))
WRAP(int, listen, -1, (int a, int b), (a, b))
WRAP(int, getsockopt, -1, (int a, int b, int c, void *d, socklen_t *e), (a, b, c, d, e))
WRAP(ssize_t, sendmsg, -1, (int a, const struct msghdr *b, int c), (a, b, c))
WRAP(ssize_t, recvmsg, -1, (int a, struct msghdr *b, int c), (a, b, c))
WRAP(ssize_t, getrandom, -1, (void *a, size_t b, unsigned c), (a, b, c))
WRAP(long, mbind, -1, (void *a, long b, int c, void *d, long e, unsigned f), (a, b, c, d, e, f))
WRAP(int, pthread_create, EAGAIN, (pthread_t *a, void *b, void *(*c)(void *), void *d), (a, b, c, d))
/* NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses) */
