/* Runs a library's code, which registers its functions. */
#pragma once

#include "scripting/catalog.h"
#include "scripting/runner.h"

/* Adds the library to a catalog that holds only new ones, also in part if it fails. The runner must be open. */
bool registration_load(struct runner *runner, struct catalog *staged, struct slice code, bool is_replayed,
                       struct text *error);
/* redis.register_function */
int registration_register(lua_State *lua);
