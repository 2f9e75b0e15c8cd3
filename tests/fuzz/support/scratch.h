/* A temporary directory for one input's files. */
#pragma once

#include "base/slice.h"

/* Makes it, and makes it the working directory. */
void scratch_enter(void);
void scratch_write(const char *name, struct slice contents);
/* Goes back, and removes it with all that it holds. */
void scratch_leave(void);
