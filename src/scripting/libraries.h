/* The libraries that scripts get besides Lua's own. Each call pushes the library's table. */
#pragma once

#include "scripting/routine.h"

void libraries_push_cjson(lua_State *lua);
void libraries_push_cmsgpack(lua_State *lua);
void libraries_push_struct(lua_State *lua);
/* `redis`, also known as `server`. The interpreter's owner must be a runner. */
void libraries_push_server(lua_State *lua, enum routine_kind kind);
/* The same name, as the code of a library sees it while that is loaded. */
void libraries_push_server_for_loading(lua_State *lua);
