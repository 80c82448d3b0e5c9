#include "sim/coherence.h"

bool watched_step(struct op *op)
{
    return op_step(op);
}
