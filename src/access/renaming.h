/* rename-command: gives a command another name for clients and scripts, or none. */
#pragma once

#include "runtime/instance.h"

void renaming_install(struct instance *instance);
