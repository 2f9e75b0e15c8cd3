/*
 * All limits are enforced by a hook, which LuaJIT calls only while its compiler is off.
 *
 * LuaJIT does not collect garbage when an allocation fails, and it sets no limit on the depth of the C stack. So the
 * allocator calls for the hook a little before the cap, to collect there, and the hook also measures the stack.
 */
#include "scripting/interpreter.h"

#include <luajit.h>
#include <stdio.h>

#include "base/check.h"
#include "base/random.h"
#include "scripting/escapes.h"
#include "scripting/rewriter.h"

enum {
    /* A level of recursion through string.gsub takes 9 KiB of C stack in a few instructions. */
    INSTRUCTIONS_PER_HOOK = 500,
    HOOKS_PER_POLL = 8,
    /* An error takes time in proportion to the square of the C frames that it unwinds. */
    C_STACK_MAX_BYTES = 384 * KIB,
    GARBAGE_ALLOWED_BYTES = 256 * KIB,
    ERROR_HANDLER_INDEX = 1,
    ERROR_FRAMES_MAX = 8, /* finding a frame takes time in proportion to its depth */
};

static const char memory_error[] = "OOM script needs more memory than script-memory-limit and maxmemory allow";

struct interpreter *interpreter_of(lua_State *lua) {
    void *interpreter;
    lua_getallocf(lua, &interpreter);
    return interpreter;
}

static void hook(lua_State *lua, lua_Debug *event);

static void call_hook_every(struct interpreter *interpreter, int instructions) {
    lua_sethook(interpreter->lua, hook, LUA_MASKCOUNT, instructions);
}

void interpreter_stop(struct interpreter *interpreter, const char *error) {
    if (!interpreter->stop_error)
        interpreter->stop_error = error;
    call_hook_every(interpreter, 1);
}

void interpreter_check_stop(lua_State *lua) {
    const char *error = interpreter_of(lua)->stop_error;
    if (LIKELY(!error))
        return;
    lua_pushstring(lua, error);
    lua_error(lua);
}

/* A heap that stays nearly full would be collected again and again, so that counts as full. */
static void collect_near_cap(struct interpreter *interpreter, lua_State *lua) {
    lua_gc(lua, LUA_GCCOLLECT, 0);
    if (interpreter->used_bytes > interpreter->cap_bytes / 4 * 3)
        interpreter_stop(interpreter, memory_error);
    else
        call_hook_every(interpreter, INSTRUCTIONS_PER_HOOK);
}

void interpreter_enforce_limits(lua_State *lua) {
    struct interpreter *interpreter = interpreter_of(lua);
    interpreter_check_stop(lua);
    if (interpreter->used_bytes > interpreter->collect_at_bytes)
        collect_near_cap(interpreter, lua);
    if (interpreter->stack_base - (uintptr_t)__builtin_frame_address(0) > C_STACK_MAX_BYTES)
        interpreter_stop(interpreter, "ERR script nests calls too deeply: C stack overflow");
    if (++interpreter->hook_calls % HOOKS_PER_POLL == 0)
        interpreter->poll(interpreter->owner);
    interpreter_check_stop(lua);
}

static void hook(lua_State *lua, lua_Debug *event) {
    (void)event;
    if (interpreter_of(lua)->stack_base)
        interpreter_enforce_limits(lua);
}

static void *allocate(void *context, void *block, size_t old_size, size_t size) {
    struct interpreter *interpreter = context;
    size_t used_bytes = interpreter->used_bytes - old_size + size;
    if (UNLIKELY(used_bytes > interpreter->collect_at_bytes) && size > old_size) {
        if (used_bytes > interpreter->cap_bytes) {
            interpreter_stop(interpreter, memory_error);
            if (!interpreter->grants_all)
                return NULL;
        }
        call_hook_every(interpreter, 1);
    }
    interpreter->used_bytes = used_bytes;
    if (size > 0)
        return memory_resize(interpreter->memory, MEMORY_FIXED, block, size);
    memory_free(interpreter->memory, block);
    return NULL;
}

size_t interpreter_spare_bytes(const struct interpreter *interpreter) {
    return interpreter->cap_bytes - MIN(interpreter->cap_bytes, interpreter->used_bytes);
}

void interpreter_check_room(lua_State *lua, size_t bytes) {
    struct interpreter *interpreter = interpreter_of(lua);
    if (LIKELY(bytes <= interpreter_spare_bytes(interpreter)))
        return;
    interpreter_stop(interpreter, memory_error);
    interpreter_check_stop(lua);
}

char *interpreter_extend_scratch(lua_State *lua, size_t size) {
    struct buffer *scratch = &interpreter_of(lua)->scratch;
    interpreter_check_room(lua, scratch->length + size);
    return buffer_extend(scratch, size);
}

void interpreter_append_scratch(lua_State *lua, struct slice bytes) {
    if (bytes.length)
        memcpy(interpreter_extend_scratch(lua, bytes.length), bytes.data, bytes.length);
}

void interpreter_clear_scratch(lua_State *lua) {
    interpreter_of(lua)->scratch.length = 0;
}

int interpreter_return_scratch(lua_State *lua) {
    interpreter_push_slice(lua, buffer_slice(&interpreter_of(lua)->scratch));
    return 1;
}

void interpreter_call_whole(lua_State *lua) {
    struct interpreter *interpreter = interpreter_of(lua);
    interpreter->grants_all = true;
    int status = lua_pcall(lua, 1, 1, 0);
    interpreter->grants_all = false;
    if (status != 0)
        luaL_error(lua, "%s", lua_tostring(lua, -1));
}

static int note_error_place(lua_State *lua) {
    struct interpreter *interpreter = interpreter_of(lua);
    lua_Debug frame;
    for (int level = 0; level < ERROR_FRAMES_MAX && lua_getstack(lua, level, &frame) && lua_getinfo(lua, "Sl", &frame);
         level++) {
        if (frame.currentline > 0) {
            interpreter->error_line = frame.currentline;
            (void)snprintf(interpreter->error_source, sizeof interpreter->error_source, "%s", frame.source);
            break;
        }
    }
    return 1;
}

/* Outside a call an error could not be caught, so no allocation is refused. */
static void lift_cap(struct interpreter *interpreter) {
    interpreter->cap_bytes = interpreter->collect_at_bytes = SIZE_MAX;
    interpreter->stack_base = 0;
}

static int return_upvalues(lua_State *lua) {
    int count = 0;
    while (!lua_isnone(lua, lua_upvalueindex(count + 1)))
        lua_pushvalue(lua, lua_upvalueindex(++count));
    return count;
}

struct interpreter *interpreter_create(struct memory *memory, void (*poll)(void *owner), void *owner) {
    struct interpreter *interpreter = memory_allocate(memory, MEMORY_FIXED, sizeof *interpreter);
    *interpreter = (struct interpreter){.memory = memory, .poll = poll, .owner = owner, .scratch.memory = memory};
    lift_cap(interpreter);
    interpreter->lua = lua_newstate(allocate, interpreter);
    if (!interpreter->lua) {
        memory_free(memory, interpreter);
        return NULL;
    }
    luaJIT_setmode(interpreter->lua, 0, LUAJIT_MODE_ENGINE | LUAJIT_MODE_OFF);
    memcpy(interpreter->random_state, &(uint64_t){random_seed()}, sizeof interpreter->random_state);
    lua_pushcclosure(interpreter->lua, return_upvalues, rewriter_push_helpers(interpreter->lua));
    interpreter->helpers = luaL_ref(interpreter->lua, LUA_REGISTRYINDEX);
    lua_pushcfunction(interpreter->lua, note_error_place);
    return interpreter;
}

void interpreter_destroy(struct interpreter *interpreter) {
    lua_close(interpreter->lua);
    buffer_free(&interpreter->scratch);
    memory_free(interpreter->memory, interpreter);
}

/* A dump starts with a signature of three bytes, a version and flags. Failing ends it there. */
static int read_ffi_flag(lua_State *lua, const void *dump, size_t size, void *uses_ffi) {
    enum {
        FLAGS_AT = 4,
        FLAG_FFI = 4
    };
    (void)lua;
    *(bool *)uses_ffi = size > FLAGS_AT && ((const uint8_t *)dump)[FLAGS_AT] & FLAG_FFI;
    return 1;
}

/* `source` becomes the text that compiled, which may be in the scratch buffer. */
static bool load_text(lua_State *lua, struct slice *source, const char *name) {
    if (luaL_loadbufferx(lua, source->data, source->length, name, "t") == 0)
        return true;
    if (!strstr(lua_tostring(lua, -1), "invalid escape sequence"))
        return false;
    lua_pop(lua, 1);
    struct buffer *mended = &interpreter_of(lua)->scratch;
    mended->length = 0;
    escapes_drop_unknown(*source, mended);
    *source = buffer_slice(mended);
    return luaL_loadbufferx(lua, mended->data, mended->length, name, "t") == 0;
}

/* Replaces the function on top by that of the amended source, unless this passes one of the compiler's limits. */
static void amend(lua_State *lua, struct slice source, const char *name) {
    struct interpreter *interpreter = interpreter_of(lua);
    struct buffer amended = {.memory = interpreter->memory};
    if (!rewriter_amend(source, &amended))
        return;
    int original = lua_gettop(lua), status = luaL_loadbufferx(lua, amended.data, amended.length, name, "t");
    buffer_free(&amended);
    if (status == 0) {
        lua_rawgeti(lua, LUA_REGISTRYINDEX, interpreter->helpers);
        lua_call(lua, 0, LUA_MULTRET);
        if (lua_pcall(lua, lua_gettop(lua) - original - 1, 1, 0) == 0)
            lua_replace(lua, original);
    }
    lua_settop(lua, original);
}

bool interpreter_compile(lua_State *lua, struct slice source, const char *name) {
    if (!load_text(lua, &source, name))
        return false;
    /* LuaJIT's literals 1LL and 1i are objects of its FFI, whether or not that library is open. */
    bool uses_ffi = false;
    lua_dump(lua, read_ffi_flag, &uses_ffi);
    if (uses_ffi) {
        lua_pop(lua, 1);
        lua_pushliteral(lua, "malformed number: 64-bit and imaginary literals are not Lua 5.1");
    } else {
        amend(lua, source, name);
    }
    return !uses_ffi;
}

void interpreter_raise_cap(struct interpreter *interpreter, size_t cap_bytes) {
    interpreter->cap_bytes = cap_bytes;
    interpreter->collect_at_bytes = cap_bytes / 8 * 7;
}

bool interpreter_call(struct interpreter *interpreter, int argument_count, size_t cap_bytes) {
    interpreter_raise_cap(interpreter, cap_bytes);
    interpreter->stack_base = (uintptr_t)__builtin_frame_address(0);
    interpreter->error_line = 0;
    if (UNLIKELY(lua_gethookcount(interpreter->lua) != INSTRUCTIONS_PER_HOOK))
        call_hook_every(interpreter, INSTRUCTIONS_PER_HOOK);
    int status = lua_pcall(interpreter->lua, argument_count, 1, ERROR_HANDLER_INDEX);
    lift_cap(interpreter);
    return status == 0 && !interpreter->stop_error;
}

void interpreter_tidy(struct interpreter *interpreter) {
    lua_settop(interpreter->lua, ERROR_HANDLER_INDEX);
    interpreter->stop_error = NULL;
    if (interpreter->scratch.capacity > MEMORY_PAGE_BYTES)
        buffer_free(&interpreter->scratch);
    if (LIKELY(interpreter->used_bytes <= 2 * interpreter->settled_bytes + GARBAGE_ALLOWED_BYTES))
        return;
    /* Each cycle only halves the string table, the stack and the buffer for concatenation. */
    size_t before_bytes;
    do {
        before_bytes = interpreter->used_bytes;
        lua_gc(interpreter->lua, LUA_GCCOLLECT, 0);
    } while (interpreter->used_bytes + GARBAGE_ALLOWED_BYTES < before_bytes);
    interpreter->settled_bytes = interpreter->used_bytes;
}
