/*
 * One rank alone may pass a device buffer, so calls cannot be declined one by one. A job that
 * could hold device memory goes to the host as a whole. A runtime proves nothing: some MPIs load
 * one everywhere, and a program can load one later, but neither works without its device.
 */
#include "mpi/interposer.h"

#include <glob.h>
#include <stdio.h>
#include <unistd.h>

static bool is_intels(const char *device)
{
    char path[128], vendor[8] = "";
    snprintf(path, sizeof path, "/sys/class/drm%s/device/vendor", strrchr(device, '/'));
    FILE *file = fopen(path, "re");
    const bool matches = file && fgets(vendor, sizeof vendor, file) && !strcmp(vendor, "0x8086\n");
    if (file)
        fclose(file);
    return matches;
}

/* Looks for the file, since loading the driver would start it. */
static bool has_level_zero(void)
{
    glob_t drivers = {};
    const bool installed =
        glob("/usr/{,local/}lib*/{,*/}libze_intel_gpu.so*", GLOB_BRACE, nullptr, &drivers) == 0;
    globfree(&drivers);
    return installed || library_is_loaded("libze_intel_gpu.so");
}

bool gpu_in_use(void)
{
    static const char *const devices[] = { "/dev/nvidiactl", "/dev/kfd", "/dev/dxg" };
    glob_t renderers = {};
    bool found = false;
    for (size_t i = 0; i < LENGTH(devices); i++)
        found |= access(devices[i], R_OK) == 0;
    glob("/dev/dri/renderD*", 0, nullptr, &renderers);
    for (size_t i = 0; i < renderers.gl_pathc;
         i++) /* most only draw, and have no compute runtime */
        found |= access(renderers.gl_pathv[i], R_OK | W_OK) == 0 &&
                 is_intels(renderers.gl_pathv[i]) && has_level_zero();
    globfree(&renderers);
    return found && settings_get()->value[SET_GPU] == GPU_AUTO;
}
