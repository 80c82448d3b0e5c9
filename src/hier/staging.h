/* Private buffers for the length of a call. Large ones are kept for any communicator's next call.
 */
#pragma once

#include "base/basics.h"

/* Aligned for any type. NULL without memory. */
char *staging_take(size_t bytes);
/* Accepts NULL. */
void staging_give_back(char *buffer);
void staging_drop_kept(void);
