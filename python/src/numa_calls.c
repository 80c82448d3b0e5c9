/* The two system calls that the library takes from libnuma, so that a wheel needs only libc. */
#include <numaif.h>
#include <sys/syscall.h>
#include <unistd.h>

long mbind(void *start, unsigned long len, int mode, const unsigned long *nmask,
           unsigned long maxnode, unsigned flags)
{
    return syscall(SYS_mbind, start, len, mode, nmask, maxnode, flags);
}

long get_mempolicy(int *mode, unsigned long *nmask, unsigned long maxnode, void *addr,
                   unsigned flags)
{
    return syscall(SYS_get_mempolicy, mode, nmask, maxnode, addr, flags);
}
