/*
 * One rank alone may pass a device buffer, so calls cannot be declined one by one. A job that
 * could hold device memory goes to the host as a whole.
 */
#include "mpi/interposer.h"

#include <unistd.h>

bool gpu_in_use(void)
{
    static const char *const runtimes[] = { "libcuda.so", "libcudart.so", "libamdhip64.so",
                                            "libhsa-runtime64.so", "libze_loader.so" };
    /* A runtime can be loaded later, but not without its device. */
    bool found = access("/dev/nvidiactl", R_OK) == 0 || access("/dev/kfd", R_OK) == 0;
    for (size_t i = 0; i < LENGTH(runtimes); i++)
        found |= library_is_loaded(runtimes[i]);
    return found && settings_get()->value[SET_GPU] == GPU_AUTO;
}
