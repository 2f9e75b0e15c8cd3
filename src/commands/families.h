/* The commands that need no more than the runtime. */
#pragma once

#include "runtime/instance.h"

void families_install(struct instance *instance);
