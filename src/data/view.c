#include "data/view.h"

void view_copy_shaped(const struct view *to, const struct view *from, size_t start, size_t bytes)
{
    if (!to->shape) {
        view_read(from, start, bytes, displace(to->base, (ptrdiff_t)start));
        return;
    }
    alignas(CACHE_LINE) char packed[4096];
    for (const size_t end = start + bytes; start < end; start += sizeof packed) {
        const size_t piece = min_size(end - start, sizeof packed);
        view_read(from, start, piece, packed);
        view_write(to, start, piece, packed);
    }
}
