/* Lua scripts: EVAL, EVALSHA and SCRIPT; and functions. */
#pragma once

#include "runtime/instance.h"
#include "runtime/section.h"

/* Returns the section of snapshots that holds the libraries of functions. */
struct section *scripting_install(struct instance *instance);
