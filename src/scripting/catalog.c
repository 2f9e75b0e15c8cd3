#include "scripting/catalog.h"

#include <ctype.h>
#include <lauxlib.h>

#include "base/random.h"
#include "memory/buffer.h"
#include "runtime/call.h"

bool catalog_is_valid_name(struct slice name) {
    for (size_t i = 0; i < name.length; i++) {
        if (!isalnum((unsigned char)name.data[i]) && name.data[i] != '_')
            return false;
    }
    return name.length > 0;
}

void catalog_init(struct catalog *catalog, struct memory *memory) {
    *catalog = (struct catalog){.memory = memory};
    chain_init(&catalog->libraries);
    name_map_init(&catalog->library_names, memory, random_seed());
    name_map_init(&catalog->function_names, memory, random_seed());
}

/* Functions are filed under their names in lower case. */
static struct name_entry *function_entry(struct catalog *catalog, struct slice name, bool adds) {
    struct buffer lowered = {.memory = catalog->memory};
    char *letters = buffer_extend(&lowered, name.length);
    for (size_t i = 0; i < name.length; i++)
        letters[i] = (char)tolower((unsigned char)name.data[i]);
    struct name_entry *entry = adds ? name_map_add(&catalog->function_names, buffer_slice(&lowered))
                                    : name_map_find(&catalog->function_names, buffer_slice(&lowered));
    buffer_free(&lowered);
    return entry;
}

struct library *catalog_find_library(const struct catalog *catalog, struct slice name) {
    const struct name_entry *entry = name_map_find(&catalog->library_names, name);
    return entry ? entry->value : NULL;
}

struct library_function *catalog_find_function(struct catalog *catalog, struct slice name) {
    const struct name_entry *entry = name_map_find(&catalog->function_names, name);
    if (!entry)
        entry = function_entry(catalog, name, false);
    return entry ? entry->value : NULL;
}

static struct slice copy_to(char **space, struct slice text) {
    struct slice copy = {*space, text.length};
    *space = mempcpy(*space, text.data, text.length);
    return copy;
}

static void enter_library(struct catalog *catalog, struct library *library) {
    chain_append(&catalog->libraries, &library->link);
    name_map_add(&catalog->library_names, library->name)->value = library;
    CHAIN_EACH (link, &library->functions)
        function_entry(catalog, library_function_of(link)->routine.name, true)->value = library_function_of(link);
    catalog->bytes += library->bytes;
}

static void withdraw_library(struct catalog *catalog, struct library *library) {
    chain_remove(&library->link);
    name_map_remove(&catalog->library_names, name_map_find(&catalog->library_names, library->name));
    CHAIN_EACH (link, &library->functions)
        name_map_remove(&catalog->function_names,
                        function_entry(catalog, library_function_of(link)->routine.name, false));
    catalog->bytes -= library->bytes;
}

struct library *catalog_add_library(struct catalog *catalog, struct slice name, struct slice code) {
    size_t bytes = sizeof(struct library) + name.length + code.length;
    struct library *library = memory_allocate(catalog->memory, MEMORY_FIXED, bytes);
    char *space = (char *)(library + 1);
    *library = (struct library){.name = copy_to(&space, name), .bytes = bytes};
    library->code = copy_to(&space, code);
    chain_init(&library->functions);
    enter_library(catalog, library);
    return library;
}

void catalog_add_function(struct catalog *catalog, const struct library_function *function) {
    size_t bytes = sizeof *function + function->routine.name.length + function->description.length;
    struct library_function *copy = memory_allocate(catalog->memory, MEMORY_FIXED, bytes);
    char *space = (char *)(copy + 1);
    *copy = *function;
    copy->routine.name = copy_to(&space, function->routine.name);
    if (function->description.data)
        copy->description = copy_to(&space, function->description);
    chain_append(&copy->library->functions, &copy->link);
    function_entry(catalog, copy->routine.name, true)->value = copy;
    bytes += sizeof(struct name_entry) + function->routine.name.length;
    copy->library->bytes += bytes;
    catalog->bytes += bytes;
}

void catalog_remove(struct catalog *catalog, struct library *library, lua_State *lua) {
    withdraw_library(catalog, library);
    CHAIN_EACH (link, &library->functions) {
        if (lua)
            luaL_unref(lua, LUA_REGISTRYINDEX, library_function_of(link)->routine.function);
        memory_free(catalog->memory, library_function_of(link));
    }
    memory_free(catalog->memory, library);
}

void catalog_clear(struct catalog *catalog, lua_State *lua) {
    CHAIN_EACH (link, &catalog->libraries)
        catalog_remove(catalog, library_of(link), lua);
    name_map_clear(&catalog->library_names);
    name_map_clear(&catalog->function_names);
}

static bool check_names(struct catalog *catalog, const struct catalog *from, struct library *library, bool replaces,
                        struct text *error) {
    if (!replaces && catalog_find_library(catalog, library->name))
        return text_fail(error, "ERR Library %.*s already exists", CALL_SHOWN(library->name));
    CHAIN_EACH (link, &library->functions) {
        struct slice name = library_function_of(link)->routine.name;
        const struct library_function *other = catalog_find_function(catalog, name);
        if (other && !(replaces && catalog_find_library(from, other->library->name)))
            return text_fail(error, "ERR Function %.*s already exists", CALL_SHOWN(name));
    }
    return true;
}

bool catalog_merge(struct catalog *catalog, struct catalog *from, enum section_policy policy, lua_State *lua,
                   struct text *error) {
    if (policy == SECTION_FLUSH)
        catalog_clear(catalog, lua);
    CHAIN_EACH (link, &from->libraries) {
        if (!check_names(catalog, from, library_of(link), policy == SECTION_REPLACE, error))
            return false;
    }
    /* A function may pass from one library to another, so all the old ones go before any new one comes. */
    CHAIN_EACH (link, &from->libraries) {
        struct library *old = catalog_find_library(catalog, library_of(link)->name);
        if (old)
            catalog_remove(catalog, old, lua);
    }
    CHAIN_EACH (link, &from->libraries) {
        withdraw_library(from, library_of(link));
        enter_library(catalog, library_of(link));
    }
    return true;
}
