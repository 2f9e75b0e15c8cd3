/* Lua scripts: EVAL, EVALSHA and SCRIPT. */
#pragma once

#include "commands/instance.h"

void scripting_install(struct instance *instance);
