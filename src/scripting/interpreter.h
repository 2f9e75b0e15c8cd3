/* A Lua state on accounted memory, whose calls are bounded in memory and depth and can always be stopped. */
#pragma once

#include <lauxlib.h>
#include <lua.h>

#include "memory/buffer.h"
#include "scripting/coercion.h"

struct interpreter {
    lua_State *lua;
    struct memory *memory;
    size_t used_bytes;
    /* Called every few microseconds of a call, with `owner`. */
    void (*poll)(void *owner);
    void *owner;
    /* For C functions that build a string. Unlike their own memory, it is not lost when they raise an error. */
    struct buffer scratch;
    unsigned short random_state[3]; /* of math.random */
    /* Of the last call: why it was stopped, or NULL; and where its error was raised, or line 0. */
    const char *stop_error;
    int error_line;
    char error_source[LUA_IDSIZE];

    /* The rest is the interpreter's own. */
    size_t cap_bytes, collect_at_bytes, settled_bytes;
    uintptr_t stack_base; /* 0 outside a call */
    unsigned hook_calls;
    bool grants_all;
    int helpers; /* the registry's reference to a function that returns the rewriter's */
};

/* NULL when Lua cannot start. The state has no libraries yet. */
struct interpreter *interpreter_create(struct memory *memory, void (*poll)(void *owner), void *owner);
void interpreter_destroy(struct interpreter *interpreter);
struct interpreter *interpreter_of(lua_State *lua);

/* Pushes the function, or an error message and returns false. Takes only the source text of plain Lua. */
bool interpreter_compile(lua_State *lua, struct slice source, const char *name);
/* Replaces a function and its arguments by its first result, or by its error and returns false. The heap may grow to
   `cap_bytes`. A call that was stopped always fails. */
bool interpreter_call(struct interpreter *interpreter, int argument_count, size_t cap_bytes);
/* For the rest of the present call. */
void interpreter_raise_cap(struct interpreter *interpreter, size_t cap_bytes);
/* Call after a result has been used: empties the stack, and gives back what a wasteful call left behind. */
void interpreter_tidy(struct interpreter *interpreter);

/* From now on each instruction raises `error`, a constant, so that no pcall can keep the call alive. */
void interpreter_stop(struct interpreter *interpreter, const char *error);
/* For C functions: raises the error if the call has been stopped. */
void interpreter_check_stop(lua_State *lua);
/* Does the work of the hook, for a C function that a script could make call itself with no instruction between. */
void interpreter_enforce_limits(lua_State *lua);
/* How much more memory the call may take. */
size_t interpreter_spare_bytes(const struct interpreter *interpreter);
/* For C functions: stops the call, and raises, unless `bytes` that are held outside the heap fit under its cap too. */
void interpreter_check_room(lua_State *lua, size_t bytes);
/* As lua_call with one argument and one result, for a function that would lose memory of its own if an allocation
   failed. None does: past the cap the script is stopped afterwards, so bound the function's needs first. */
void interpreter_call_whole(lua_State *lua);
/* Adds uninitialised bytes to `scratch`, as far as interpreter_check_room allows. */
char *interpreter_extend_scratch(lua_State *lua, size_t size);
void interpreter_append_scratch(lua_State *lua, struct slice bytes);
void interpreter_clear_scratch(lua_State *lua);
/* Pushes it as a string, and returns 1. */
int interpreter_return_scratch(lua_State *lua);

/* Runs the C function that is the caller's first upvalue, and has none itself, in the caller's frame. Its errors then
   have the name that the script called, and the script's line. */
static inline int interpreter_run_upvalue(lua_State *lua) {
    return lua_tocfunction(lua, lua_upvalueindex(1))(lua);
}

static inline void interpreter_push_slice(lua_State *lua, struct slice bytes) {
    lua_pushlstring(lua, bytes.data, bytes.length);
}

/* Of a string or a number. */
static inline struct slice interpreter_slice_at(lua_State *lua, int index) {
    struct slice bytes;
    coercion_to_string(lua, index);
    bytes.data = lua_tolstring(lua, index, &bytes.length);
    return bytes;
}

/* The same for an argument, raising an error for any other type. */
static inline struct slice interpreter_check_slice(lua_State *lua, int argument) {
    struct slice bytes;
    coercion_to_string(lua, argument);
    bytes.data = luaL_checklstring(lua, argument, &bytes.length);
    return bytes;
}

/* Pushes a field of the table at `index`, which counts from the bottom, without running any of the script's code.
   Returns its type. */
static inline int interpreter_push_field(lua_State *lua, int index, const char *name) {
    lua_pushstring(lua, name);
    lua_rawget(lua, index);
    return lua_type(lua, -1);
}
