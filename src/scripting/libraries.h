/* The libraries that scripts get besides Lua's own. Each call pushes the library's table. */
#pragma once

#include "scripting/routine.h"

void libraries_push_cjson(lua_State *lua);
void libraries_push_cmsgpack(lua_State *lua);
void libraries_push_struct(lua_State *lua);

/* The server's library has two names. Its errors are in Redis's words under `redis`, and in Valkey's under `server`. */
struct server_wording {
    const char *table;
    const char *product; /* as it comes before "command" */
    const char *no_arguments, *bad_argument;
};

extern const struct server_wording server_wordings[2];

/* The interpreter's owner must be a runner. */
void libraries_push_server(lua_State *lua, enum routine_kind kind, const struct server_wording *wording);
/* The same library, as the code of a library of functions sees it while that is loaded. */
void libraries_push_server_for_loading(lua_State *lua, const struct server_wording *wording);

/* For one of its functions, while that runs. */
static inline const struct server_wording *server_wording_of(lua_State *lua) {
    return lua_touserdata(lua, lua_upvalueindex(1));
}
