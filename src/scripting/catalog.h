/* Libraries of functions, by their names and by those of their functions. */
#pragma once

#include "memory/name_map.h"
#include "runtime/section.h"
#include "scripting/routine.h"

struct library {
    struct chain link, functions;
    struct slice name, code;
    size_t bytes;
};

struct library_function {
    struct chain link;
    struct library *library;
    struct routine routine;
    struct slice description; /* `data` is NULL when it has none */
};

struct catalog {
    struct memory *memory;
    struct chain libraries; /* oldest first */
    struct name_map library_names, function_names;
    uint64_t bytes;
};

/* Letters, digits and underscores. */
bool catalog_is_valid_name(struct slice name);

void catalog_init(struct catalog *catalog, struct memory *memory);
/* `lua` gives up the functions; it is NULL when that state is about to go. */
void catalog_clear(struct catalog *catalog, lua_State *lua);
/* Both return NULL when there is none. A function's name may be in any letter case. */
struct library *catalog_find_library(const struct catalog *catalog, struct slice name);
struct library_function *catalog_find_function(struct catalog *catalog, struct slice name);

/* Both copy the text. The names must be free. */
struct library *catalog_add_library(struct catalog *catalog, struct slice name, struct slice code);
void catalog_add_function(struct catalog *catalog, const struct library_function *function);
void catalog_remove(struct catalog *catalog, struct library *library, lua_State *lua);
/* Moves all libraries of `from`, or none if names clash. */
bool catalog_merge(struct catalog *catalog, struct catalog *from, enum section_policy policy, lua_State *lua,
                   struct text *error);

static inline struct library *library_of(struct chain *link) {
    return CONTAINER_OF(link, struct library, link);
}

static inline struct library_function *library_function_of(struct chain *link) {
    return CONTAINER_OF(link, struct library_function, link);
}
