#include "base/descriptor.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

struct descriptor descriptor_keep(int fd)
{
    if (fd >= 0 && fd <= STDERR_FILENO) {
        const int low = fd;
        fd = fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        close(low);
    }
    struct stat file;
    if (fd < 0)
        return NO_DESCRIPTOR;
    if (fstat(fd, &file) == 0)
        return (struct descriptor){ fd, file.st_dev, file.st_ino };
    close(fd);
    return NO_DESCRIPTOR;
}

bool descriptor_is_ours(const struct descriptor *descriptor)
{
    struct stat file;
    return descriptor->fd >= 0 && fstat(descriptor->fd, &file) == 0 &&
           file.st_dev == descriptor->device && file.st_ino == descriptor->inode;
}

void descriptor_close(struct descriptor *descriptor)
{
    if (descriptor_is_ours(descriptor))
        close(descriptor->fd);
    *descriptor = NO_DESCRIPTOR;
}
