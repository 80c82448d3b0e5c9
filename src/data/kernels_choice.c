#include "base/settings.h"
#include "data/kernels.h"

#include <pthread.h>

extern const struct kernels kernels_baseline, kernels_avx2, kernels_avx512;
const struct kernels *kernels = &kernels_baseline;

const struct kernels *kernels_up_to(uint64_t widest)
{
#ifdef __x86_64__
    /* Processors from before VBMI2 slow the whole core down for a while after a 512-bit sum. */
    const bool keeps_its_clock = __builtin_cpu_supports("avx512vbmi2");
    if ((widest == KERNELS_AVX512 || (widest == KERNELS_AUTO && keeps_its_clock)) &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))
        return &kernels_avx512;
    if (widest != KERNELS_BASELINE && __builtin_cpu_supports("avx2")) /* F16C is older */
        return &kernels_avx2;
#endif
    (void)widest;
    return &kernels_baseline;
}

static void choose(void)
{
    kernels = kernels_up_to(settings_get()->value[SET_KERNELS]);
}

void kernels_choose(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose);
}
