/* What a script can see: a fixed list of globals, none of which it can change. */
#pragma once

#include "scripting/routine.h"

/* The registry's references to the tables that can stand behind the globals, and through which the server sets them. */
struct sandbox {
    int globals;
    int loading_globals; /* for functions only: all that a library's code sees while it is loaded */
};

/* Opens the libraries and seals them, and shows `globals`. */
struct sandbox sandbox_open(lua_State *lua, enum routine_kind kind);
/* To all code, whenever it was compiled. */
void sandbox_show(lua_State *lua, int globals);
