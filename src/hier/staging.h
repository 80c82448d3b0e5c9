/* Private buffers for the length of a call. Large ones are kept for any communicator's next call.
 */
#pragma once

#include "base/basics.h"

/* Aligned for any type. Null without memory. */
char *staging_take(size_t bytes);
/* Accepts null. */
void staging_give_back(char *buffer);
void staging_drop_kept(void);
