/*
 * One rank alone may pass a device buffer, so calls cannot be declined one by one. A job that
 * could hold device memory goes to the host as a whole.
 */
#include "mpi/interposer.h"

#include <link.h>
#include <unistd.h>

static int is_gpu_runtime(struct dl_phdr_info *object, size_t size, void *context)
{
    static const char *const runtimes[] = { "libcuda.so", "libcudart.so", "libamdhip64.so",
                                            "libhsa-runtime64.so", "libze_loader.so" };
    (void)size, (void)context;
    for (size_t i = 0; i < LENGTH(runtimes); i++)
        if (strstr(object->dlpi_name, runtimes[i]))
            return 1;
    return 0;
}

bool gpu_in_use(void)
{
    /* A runtime can be loaded later, but not without its device. */
    return settings_get()->value[SET_GPU] == GPU_AUTO &&
           (dl_iterate_phdr(is_gpu_runtime, NULL) || access("/dev/nvidiactl", R_OK) == 0 ||
            access("/dev/kfd", R_OK) == 0);
}
