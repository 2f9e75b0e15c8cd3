#include "scripting/cache.h"

#include <ctype.h>
#include <sha1.h>

#include "base/words.h"
#include "scripting/interpreter.h"

enum {
    EVICTABLE_MAX = 500
};

void script_digest(struct slice text, char digest[SCRIPT_DIGEST_LENGTH + 1]) {
    SHA1Data((const uint8_t *)text.data, text.length, digest);
}

void script_cache_init(struct script_cache *cache, struct memory *memory) {
    *cache = (struct script_cache){0};
    name_map_init(&cache->by_digest, memory, random_seed());
    name_map_init(&cache->by_text, memory, random_seed());
    chain_init(&cache->evictable);
}

void script_cache_clear(struct script_cache *cache) {
    for (struct name_entry *entry = NULL; (entry = name_map_next(&cache->by_digest, entry));)
        memory_free(cache->by_digest.memory, entry->value);
    name_map_clear(&cache->by_digest);
    name_map_clear(&cache->by_text);
    chain_init(&cache->evictable);
    cache->evictable_count = cache->evictable_bytes = cache->count = cache->bytes = 0;
}

struct script *script_cache_find(struct script_cache *cache, struct slice digest) {
    const struct name_entry *entry = name_map_find(&cache->by_digest, digest);
    if (UNLIKELY(!entry) && digest.length == SCRIPT_DIGEST_LENGTH) {
        char lowered[SCRIPT_DIGEST_LENGTH];
        for (size_t i = 0; i < sizeof lowered; i++)
            lowered[i] = (char)tolower((unsigned char)digest.data[i]);
        entry = name_map_find(&cache->by_digest, (struct slice){lowered, sizeof lowered});
    }
    return entry ? entry->value : NULL;
}

struct script *script_cache_find_text(struct script_cache *cache, struct slice text) {
    const struct name_entry *entry = name_map_find(&cache->by_text, text);
    return entry ? entry->value : NULL;
}

static bool parse_flag(struct call *call, struct slice name, unsigned *flags) {
    *flags |= routine_flag_named(name);
    if (routine_flag_named(name))
        return true;
    call_error(call, "ERR Unexpected flag in script shebang: %.*s", CALL_SHOWN(name));
    return false;
}

/* "flags=a,b". The word is terminated. */
static bool parse_shebang_option(struct call *call, struct slice word, unsigned *flags) {
    struct slice prefix = SLICE("flags=");
    if (strncmp(word.data, prefix.data, prefix.length) != 0) {
        call_error(call, "ERR Unknown lua shebang option: %.*s", CALL_SHOWN(word));
        return false;
    }
    for (size_t at = prefix.length; at < word.length;) {
        struct slice name = {word.data + at, strcspn(word.data + at, ",")};
        if (!parse_flag(call, name, flags))
            return false;
        at += name.length + 1;
    }
    return true;
}

/* Takes a first line such as "#!lua flags=no-writes" off the text. Its line break stays, and so do the line numbers. */
static bool take_shebang(struct call *call, struct slice *text, unsigned *flags) {
    if (text->length < 2 || memcmp(text->data, "#!", 2) != 0)
        return true;
    const char *end = memchr(text->data, '\n', text->length);
    struct slice line = {text->data, end ? (size_t)(end - text->data) : 0};
    struct words words;
    if (!end || !words_split(&words, line)) {
        call_error(call, end ? "ERR Invalid engine in script shebang" : "ERR Invalid script shebang");
        return false;
    }
    bool valid = slice_equal(words.items[0], SLICE("#!lua"));
    if (!valid)
        call_error(call, "ERR Unexpected engine in script shebang: %.*s", CALL_SHOWN(words.items[0]));
    for (size_t i = 1; valid && i < words.count; i++)
        valid = parse_shebang_option(call, words.items[i], flags);
    words_free(&words);
    *flags |= SCRIPT_DECLARES_FLAGS;
    *text = (struct slice){end, text->length - line.length};
    return valid;
}

static struct name_entry *enter(struct name_map *map, struct slice name, struct script *script) {
    struct name_entry *entry = name_map_add(map, name);
    entry->value = script;
    return entry;
}

static bool compile(struct call *call, lua_State *lua, struct slice text, struct script *script) {
    struct slice source = text;
    if (!take_shebang(call, &source, &script->routine.flags))
        return false;
    if (!interpreter_compile(lua, source, "@user_script")) {
        call_error(call, "ERR Error compiling script (new function): %s", lua_tostring(lua, -1));
        lua_pop(lua, 1);
        return false;
    }
    script->routine.function = luaL_ref(lua, LUA_REGISTRYINDEX);
    return true;
}

struct script *script_cache_add(struct script_cache *cache, struct call *call, lua_State *lua, struct slice text) {
    struct script compiled = {.bytes =
                                  sizeof compiled + 2 * sizeof(struct name_entry) + SCRIPT_DIGEST_LENGTH + text.length};
    char digest[SCRIPT_DIGEST_LENGTH + 1];
    script_digest(text, digest);
    if (script_cache_find(cache, slice_of(digest))) {
        call_error(call, "ERR Another script has the same SHA1 digest");
        return NULL;
    }
    if (!compile(call, lua, text, &compiled))
        return NULL;
    struct script *script = memory_allocate(call->memory, MEMORY_FIXED, sizeof *script);
    *script = compiled;
    script->by_digest = enter(&cache->by_digest, slice_of(digest), script);
    script->routine.name = script->by_digest->name;
    script->routine.is_one_line = !memchr(text.data, '\n', text.length);
    script->by_text = enter(&cache->by_text, text, script);
    chain_append(&cache->evictable, &script->link);
    cache->evictable_count++;
    cache->evictable_bytes += script->bytes;
    cache->count++;
    cache->bytes += script->bytes;
    return script;
}

void script_cache_pin(struct script_cache *cache, struct script *script) {
    if (!chain_is_linked(&script->link))
        return;
    chain_remove(&script->link);
    cache->evictable_count--;
    cache->evictable_bytes -= script->bytes;
}

void script_cache_trim(struct script_cache *cache, lua_State *lua, size_t bytes) {
    while (cache->evictable_count > EVICTABLE_MAX || (cache->evictable_bytes > bytes && cache->evictable_count > 1)) {
        struct script *script = CONTAINER_OF(cache->evictable.next, struct script, link);
        script_cache_pin(cache, script);
        luaL_unref(lua, LUA_REGISTRYINDEX, script->routine.function);
        name_map_remove(&cache->by_digest, script->by_digest);
        name_map_remove(&cache->by_text, script->by_text);
        cache->count--;
        cache->bytes -= script->bytes;
        cache->evictions++;
        memory_free(cache->by_digest.memory, script);
    }
}

void script_cache_note_use(struct script_cache *cache, struct script *script) {
    if (!chain_is_linked(&script->link))
        return;
    chain_remove(&script->link);
    chain_append(&cache->evictable, &script->link);
}
