#include "shm/signature.h"

#include <stdio.h>

struct signature_text signature_describe(uint64_t signature)
{
    const enum collective kind = signature_kind(signature);
    const size_t bytes = signature_bytes(signature);
    const int root = (int)(signature >> 7 & 1023);
    struct signature_text out;
    if (kind == BARRIER)
        snprintf(out.text, sizeof out.text, "barrier");
    else if (collective_has_root(kind))
        snprintf(out.text, sizeof out.text, "%s (%zu bytes, root %d)", collective_name(kind), bytes,
                 root);
    else
        snprintf(out.text, sizeof out.text, "%s (%zu bytes)", collective_name(kind), bytes);
    return out;
}
