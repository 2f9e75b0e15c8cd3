/* Compiled scripts, by digest and by text. Those of SCRIPT LOAD stay; those of EVAL go when too many others follow. */
#pragma once

#include <lua.h>

#include "base/chain.h"
#include "memory/name_map.h"
#include "runtime/call.h"
#include "scripting/routine.h"

enum {
    SCRIPT_DIGEST_LENGTH = 40
};

struct script {
    struct chain link; /* among the evictable, or in no chain */
    struct name_entry *by_digest, *by_text;
    struct routine routine;
    size_t bytes;
};

struct script_cache {
    struct name_map by_digest, by_text;
    struct chain evictable; /* least recently used first */
    size_t evictable_count, evictable_bytes;
    uint64_t count, bytes, evictions;
};

/* SHA-1 in lower-case hex, terminated. */
void script_digest(struct slice text, char digest[SCRIPT_DIGEST_LENGTH + 1]);

void script_cache_init(struct script_cache *cache, struct memory *memory);
/* For when the Lua state goes too: the functions are not released. */
void script_cache_clear(struct script_cache *cache);
/* Both return NULL when there is none. A digest may be in any letter case. */
struct script *script_cache_find(struct script_cache *cache, struct slice digest);
struct script *script_cache_find_text(struct script_cache *cache, struct slice text);
/* Compiles a script that is not there yet, and adds it as evictable. NULL after an error reply. */
struct script *script_cache_add(struct script_cache *cache, struct call *call, lua_State *lua, struct slice text);
/* Evicts scripts, never the last one used, until the evictable ones are few enough and take at most `bytes`. */
void script_cache_trim(struct script_cache *cache, lua_State *lua, size_t bytes);
void script_cache_note_use(struct script_cache *cache, struct script *script);
/* From now on only script_cache_clear removes it. */
void script_cache_pin(struct script_cache *cache, struct script *script);
