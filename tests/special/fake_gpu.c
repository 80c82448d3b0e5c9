/* Preloaded, it makes the device that FAKE_GPU names seem to be there. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int access(const char *name, int type)
{
    const char *device = getenv("FAKE_GPU");
    return device && !strcmp(name, device) ? 0 : faccessat(AT_FDCWD, name, type, 0);
}
