#include "shm/signature.h"
#include "data/names.h"

#include <stdio.h>

struct signature_text signature_describe(uint64_t signature)
{
    const enum collective kind = signature_kind(signature) % COLLECTIVES;
    const unsigned operands = is_reduction(kind) ? (unsigned)(signature >> OPERANDS_SHIFT) : 0;
    const size_t bytes = signature_bytes(signature ^ (uint64_t)operands << OPERANDS_SHIFT);
    char root[16] = "", of[48] = "";
    struct signature_text out;
    if (collective_has_root(kind))
        snprintf(root, sizeof root, ", root %d", (int)(signature >> 7 & 1023));
    if (operands)
        snprintf(of, sizeof of, " with %s on %s", builtin_name(operands >> TYPE_BITS),
                 type_name(operands % (1 << TYPE_BITS)));
    if (kind == BARRIER && bytes)
        snprintf(out.text, sizeof out.text, "%s with operands that only the host MPI can reduce",
                 collective_name(bytes - 1));
    else
        snprintf(out.text, sizeof out.text, kind == BARRIER ? "%s" : "%s (%zu bytes%s)%s",
                 collective_name(kind), bytes, root, of);
    return out;
}
