/* Lua scripts: EVAL, EVALSHA and SCRIPT. */
#pragma once

#include "runtime/instance.h"

void scripting_install(struct instance *instance);
