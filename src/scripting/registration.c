#include "scripting/registration.h"

#include "base/words.h"
#include "scripting/conversion.h"
#include "scripting/libraries.h"

#define NAME_RULE " names can only contain letters, numbers, or underscores(_) and must be at least one character long"

enum {
    LOAD_PATIENCE_MS = 500,
    /* A library that one server has loaded must load on a slower or busier one too. */
    REPLAY_PATIENCE_MS = 30000,
};

struct registration {
    struct catalog *catalog;
    struct library *library;
};

static int refuse(lua_State *lua, const char *message) {
    conversion_push_tagged(lua, "err", slice_of(lua_pushfstring(lua, "ERR %s", message)));
    return lua_error(lua);
}

/* The format takes the name under which the server's library was called. */
static int refuse_misuse(lua_State *lua, const char *format) {
    return refuse(lua, lua_pushfstring(lua, format, server_wording_of(lua)->table));
}

static unsigned read_flags(lua_State *lua, int table) {
    if (!lua_istable(lua, table))
        refuse_misuse(lua, "flags argument to %s.register_function must be a table representing function flags");
    unsigned flags = 0;
    for (int i = 1; lua_rawgeti(lua, table, i), !lua_isnil(lua, -1); i++, lua_pop(lua, 1)) {
        unsigned flag = lua_isstring(lua, -1) ? routine_flag_named(interpreter_slice_at(lua, -1)) : 0;
        if (!flag)
            refuse(lua, "unknown flag given");
        flags |= flag;
    }
    lua_pop(lua, 1);
    return flags;
}

/* Where the parts of a function are kept on the stack, above a table of named arguments. */
enum {
    NAME_AT = 2,
    CALLBACK_AT,
    DESCRIPTION_AT
};

/* Of the name and the value on top. Pops the value. */
static void read_named_argument(lua_State *lua, unsigned *flags) {
    if (!lua_isstring(lua, -2))
        refuse_misuse(lua, "named argument key given to %s.register_function is not a string");
    struct slice name = interpreter_slice_at(lua, -2);
    if (slice_is(name, "function_name")) {
        if (!lua_isstring(lua, -1))
            refuse_misuse(lua, "function_name argument given to %s.register_function must be a string");
        lua_replace(lua, NAME_AT);
    } else if (slice_is(name, "description")) {
        if (!lua_isstring(lua, -1))
            refuse_misuse(lua, "description argument given to %s.register_function must be a string");
        lua_replace(lua, DESCRIPTION_AT);
    } else if (slice_is(name, "callback")) {
        if (!lua_isfunction(lua, -1))
            refuse_misuse(lua, "callback argument given to %s.register_function must be a function");
        lua_replace(lua, CALLBACK_AT);
    } else if (slice_is(name, "flags")) {
        *flags |= read_flags(lua, lua_gettop(lua));
        lua_pop(lua, 1);
    } else {
        refuse_misuse(lua, "unknown argument given to %s.register_function");
    }
}

static void read_named_arguments(lua_State *lua, unsigned *flags) {
    if (!lua_istable(lua, 1))
        refuse_misuse(lua, "calling %s.register_function with a single argument is only applicable to Lua table "
                           "(representing named arguments).");
    lua_settop(lua, DESCRIPTION_AT);
    for (lua_pushnil(lua); lua_next(lua, 1);)
        read_named_argument(lua, flags);
    if (lua_isnil(lua, NAME_AT))
        refuse_misuse(lua, "%s.register_function must get a function name argument");
    if (lua_isnil(lua, CALLBACK_AT))
        refuse_misuse(lua, "%s.register_function must get a callback argument");
}

static void read_plain_arguments(lua_State *lua) {
    if (lua_gettop(lua) != 2)
        refuse_misuse(lua, "wrong number of arguments to %s.register_function");
    if (!lua_isstring(lua, 1))
        refuse_misuse(lua, "first argument to %s.register_function must be a string");
    if (!lua_isfunction(lua, 2))
        refuse_misuse(lua, "second argument to %s.register_function must be a function");
    lua_pushnil(lua);
    lua_insert(lua, 1);
    lua_settop(lua, DESCRIPTION_AT);
}

int registration_register(lua_State *lua) {
    const struct runner *runner = interpreter_of(lua)->owner;
    const struct registration *registration = runner->registration;
    if (!registration)
        return refuse_misuse(lua, "%s.register_function can only be called on FUNCTION LOAD command");
    struct library_function function = {.library = registration->library, .routine.flags = SCRIPT_DECLARES_FLAGS};
    if (lua_gettop(lua) == 1)
        read_named_arguments(lua, &function.routine.flags);
    else
        read_plain_arguments(lua);
    function.routine.name = interpreter_slice_at(lua, NAME_AT);
    if (!lua_isnil(lua, DESCRIPTION_AT))
        function.description = interpreter_slice_at(lua, DESCRIPTION_AT);
    if (!catalog_is_valid_name(function.routine.name))
        return refuse(lua, "Function" NAME_RULE);
    const struct library_function *other = catalog_find_function(registration->catalog, function.routine.name);
    if (other && other->library == function.library)
        return refuse(lua, "Function already exists in the library");
    if (other)
        return refuse(lua, lua_pushfstring(lua, "Function %s already exists", function.routine.name.data));
    interpreter_check_room(lua, registration->catalog->bytes + function.description.length);
    lua_pushvalue(lua, CALLBACK_AT);
    function.routine.function = luaL_ref(lua, LUA_REGISTRYINDEX);
    catalog_add_function(registration->catalog, &function);
    return 0;
}

static bool read_metadata(const struct words *words, struct slice *name, struct text *error) {
    const struct slice prefix = SLICE("name=");
    *name = (struct slice){0};
    for (size_t i = 1; i < words->count; i++) {
        struct slice word = words->items[i];
        if (strncasecmp(word.data, prefix.data, prefix.length) != 0)
            return text_fail(error, "ERR Invalid metadata value given: %.*s", CALL_SHOWN(word));
        if (name->data)
            return text_fail(error, "ERR Invalid metadata value, name argument was given multiple times");
        *name = (struct slice){word.data + prefix.length, word.length - prefix.length};
    }
    if (!name->data)
        return text_fail(error, "ERR Library name was not given");
    if (!catalog_is_valid_name(*name))
        return text_fail(error, "ERR Library" NAME_RULE);
    struct slice engine = {words->items[0].data + 2, words->items[0].length - 2};
    return slice_is(engine, "lua") || text_fail(error, "ERR Engine '%.*s' not found", CALL_SHOWN(engine));
}

/* Adds the library that a first line such as "#!lua name=x" names. NULL on failure. */
static struct library *open_library(struct catalog *staged, struct slice code, struct text *error) {
    const char *end = memchr(code.data, '\n', code.length);
    struct words words;
    if (slice_starts_with(code, SLICE("\xef\xbb\xbf")))
        text_fail(error, "ERR Missing library metadata: the code starts with a byte order mark");
    else if (!slice_starts_with(code, SLICE("#!")))
        text_fail(error, "ERR Missing library metadata");
    else if (!end || !words_split(&words, (struct slice){code.data, (size_t)(end - code.data)}))
        text_fail(error, "ERR Invalid library metadata");
    if (error->length)
        return NULL;
    struct slice name;
    struct library *library = NULL;
    if (read_metadata(&words, &name, error) &&
        (!catalog_find_library(staged, name) ||
         text_fail(error, "ERR Library '%.*s' already exists", CALL_SHOWN(name))))
        library = catalog_add_library(staged, name, code);
    words_free(&words);
    return library;
}

bool registration_load(struct runner *runner, struct catalog *staged, struct slice code, bool is_replayed,
                       struct text *error) {
    struct registration registration = {staged, open_library(staged, code, error)};
    if (!registration.library)
        return false;
    lua_State *lua = runner->interpreter->lua;
    /* The line break stays, and so do the line numbers. */
    const char *body = memchr(code.data, '\n', code.length);
    if (!interpreter_compile(lua, (struct slice){body, code.length - (size_t)(body - code.data)}, "@user_function")) {
        text_fail(error, "ERR Error compiling function: %s", lua_tostring(lua, -1));
        lua_pop(lua, 1);
        return false;
    }
    struct text cause = {0};
    size_t cap_bytes = is_replayed ? (size_t)runner->limits->memory_bytes : runner_cap_bytes(runner);
    runner->registration = &registration;
    if (!runner_load(runner, cap_bytes, is_replayed ? REPLAY_PATIENCE_MS : LOAD_PATIENCE_MS, &cause))
        text_fail(error, "ERR Error registering functions: %s", cause.data);
    else if (chain_is_empty(&registration.library->functions))
        text_fail(error, "ERR No functions registered");
    runner->registration = NULL;
    text_free(&cause);
    return !error->length;
}
