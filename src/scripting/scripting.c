#include "scripting/scripting.h"

#include "base/metric.h"
#include "base/option.h"
#include "scripting/cache.h"
#include "scripting/functions.h"

enum {
    /* Of the cap on the Lua heap: the most that one script's text may take, and all those that EVAL has left. */
    TEXT_SHARE = 8,
    /* Scripts can be loaded up to here whatever the memory, as clients load the ones that they need to free some. */
    FREE_CACHE_BYTES = MIB,
};

struct scripting {
    struct service service;
    struct script_limits limits;
    struct runner runner;
    struct script_cache cache;
};

/* NULL after an error reply. */
static struct script *find_or_compile(struct call *call, struct slice text) {
    struct scripting *scripting = call->module;
    struct script *script = script_cache_find_text(&scripting->cache, text);
    if (script)
        return script;
    lua_State *lua = runner_open(&scripting->runner);
    if (!lua) {
        call_error(call, RUNNER_OPEN_ERROR);
        return NULL;
    }
    size_t most_bytes = runner_cap_bytes(&scripting->runner) / TEXT_SHARE;
    if (text.length > most_bytes) {
        call_error(call, "OOM script is larger than script-memory-limit and maxmemory allow");
        return NULL;
    }
    script = script_cache_add(&scripting->cache, call, lua, text);
    script_cache_trim(&scripting->cache, lua, most_bytes);
    return script;
}

static void run_script(struct call *call, struct script *script, size_t key_count) {
    struct scripting *scripting = call->module;
    script_cache_note_use(&scripting->cache, script);
    runner_run(&scripting->runner, call, &script->routine, key_count);
}

static void run_eval(struct call *call) {
    size_t key_count;
    struct script *script =
        runner_parse_key_count(call, NULL, &key_count) ? find_or_compile(call, call->argv[1]) : NULL;
    if (script)
        run_script(call, script, key_count);
}

static void reply_no_script(struct call *call) {
    call_error(call, "NOSCRIPT No matching script. Please use EVAL.");
}

static void run_evalsha(struct call *call) {
    struct scripting *scripting = call->module;
    size_t key_count = 0;
    if (call->argv[1].length == SCRIPT_DIGEST_LENGTH && !runner_parse_key_count(call, NULL, &key_count))
        return;
    struct script *script = script_cache_find(&scripting->cache, call->argv[1]);
    if (script)
        run_script(call, script, key_count);
    else
        reply_no_script(call);
}

static bool has_room_to_pin(struct call *call, struct slice text) {
    struct scripting *scripting = call->module;
    size_t bytes = scripting->cache.bytes - scripting->cache.evictable_bytes + text.length;
    if (bytes <= (size_t)scripting->limits.memory_bytes / TEXT_SHARE)
        return bytes <= FREE_CACHE_BYTES || call_make_room(call, 2 * text.length);
    call_error(call, "OOM loaded scripts take all that script-memory-limit allows; SCRIPT FLUSH removes them");
    return false;
}

static void run_script_load(struct call *call) {
    struct scripting *scripting = call->module;
    struct script *script = script_cache_find_text(&scripting->cache, call->argv[2]);
    bool is_pinned = script && !chain_is_linked(&script->link);
    if (!is_pinned)
        script = has_room_to_pin(call, call->argv[2]) ? find_or_compile(call, call->argv[2]) : NULL;
    if (!script)
        return;
    script_cache_pin(&scripting->cache, script);
    reply_bulk(call->out, script->by_digest->name);
}

static void run_script_exists(struct call *call) {
    struct scripting *scripting = call->module;
    reply_array(call->out, call->argc - 2);
    for (size_t i = 2; i < call->argc; i++)
        reply_integer(call->out, script_cache_find(&scripting->cache, call->argv[i]) != NULL);
}

static void run_script_show(struct call *call) {
    struct scripting *scripting = call->module;
    const struct script *script = script_cache_find(&scripting->cache, call->argv[2]);
    if (script)
        reply_bulk(call->out, script->by_text->name);
    else
        reply_no_script(call);
}

static void flush(struct scripting *scripting) {
    script_cache_clear(&scripting->cache);
    runner_close(&scripting->runner);
}

static void run_script_flush(struct call *call) {
    if (call->argc > 3 || (call->argc == 3 && !slice_is(call->argv[2], "sync") && !slice_is(call->argv[2], "async"))) {
        call_error(call, "ERR SCRIPT FLUSH only support SYNC|ASYNC option");
        return;
    }
    flush(call->module);
    reply_ok(call->out);
}

static void run_script_kill(struct call *call) {
    struct scripting *scripting = call->module;
    runner_kill(&scripting->runner, call);
}

static void run_script_debug(struct call *call) {
    if (slice_is(call->argv[2], "no"))
        reply_ok(call->out);
    else if (slice_is(call->argv[2], "yes") || slice_is(call->argv[2], "sync"))
        call_error(call, "ERR Ebb does not support the Lua debugger");
    else
        call_error(call, "ERR Use SCRIPT DEBUG YES/SYNC/NO");
}

enum {
    MANAGES = COMMAND_NO_SCRIPT | COMMAND_WHILE_STALE,
    RUNS = MANAGES | COMMAND_MAY_REPLICATE,
    READS = MANAGES | COMMAND_READONLY,
};

#define ARGUMENTS " numkeys [key [key ...]] [arg [arg ...]]"

static const struct command_row command_rows[] = {
    {"eval", run_eval, -3, RUNS, {COUNTED_KEYS(2, KEY_READ_UPDATED)}, "script" ARGUMENTS, "Runs a Lua script."},
    {"evalsha",
     run_evalsha,
     -3,
     RUNS,
     {COUNTED_KEYS(2, KEY_READ_UPDATED)},
     "sha1" ARGUMENTS,
     "Runs a cached Lua script."},
    {"eval_ro",
     run_eval,
     -3,
     READS,
     {COUNTED_KEYS(2, KEY_READ)},
     "script" ARGUMENTS,
     "Runs a Lua script that may not write."},
    {"evalsha_ro",
     run_evalsha,
     -3,
     READS,
     {COUNTED_KEYS(2, KEY_READ)},
     "sha1" ARGUMENTS,
     "Runs a cached Lua script that may not write."},
    {"script|load", run_script_load, 3, MANAGES | COMMAND_REPLAYABLE, NO_KEYS, "script",
     "Caches a script until SCRIPT FLUSH."},
    {"script|exists", run_script_exists, -3, MANAGES, NO_KEYS, "sha1 [sha1 ...]", "Says which scripts are cached."},
    {"script|show", run_script_show, 3, MANAGES, NO_KEYS, "sha1", "Returns the text of a cached script."},
    {"script|flush", run_script_flush, -2, MANAGES | COMMAND_REPLAYABLE, NO_KEYS, "[ASYNC|SYNC]",
     "Forgets all scripts."},
    {"script|kill", run_script_kill, 2, MANAGES | COMMAND_WHILE_BUSY, NO_KEYS, "",
     "Stops the script that is running, unless it has written."},
    {"script|debug", run_script_debug, 3, COMMAND_NO_SCRIPT, NO_KEYS, "NO",
     "Succeeds: there is no debugger to turn on."},
};

static const struct option_row option_rows[] = {
    {.name = "busy-reply-threshold",
     .alias = "lua-time-limit",
     .type = OPTION_INTEGER,
     .offset = offsetof(struct script_limits, busy_threshold_ms),
     .least = 0,
     .most = INT64_MAX,
     .initial = "5000",
     .help = "Milliseconds after which other clients are told BUSY and may kill a running script; 0 for never."},
    {.name = "script-memory-limit",
     .type = OPTION_SIZE,
     .offset = offsetof(struct script_limits, memory_bytes),
     .least = 8 * MIB,
     .most = GIB,
     .initial = "512mb",
     .help = "The most bytes that Lua may hold; near maxmemory it gets less."},
};

static double read_heap_bytes(void *owner) {
    const struct interpreter *interpreter = ((const struct scripting *)owner)->runner.interpreter;
    return interpreter ? (double)interpreter->used_bytes : 0;
}

static const struct metric_row metric_rows[] = {
    {"memory", "used_memory_lua", METRIC_GAUGE, .read = read_heap_bytes,
     .help = "Bytes in the Lua heap, which are part of used_memory."},
    {"memory", "used_memory_scripts", METRIC_GAUGE, offsetof(struct scripting, cache.bytes),
     .help = "Bytes that hold the text of cached scripts."},
    {"memory", "number_of_cached_scripts", METRIC_GAUGE, offsetof(struct scripting, cache.count),
     .help = "Scripts in the cache."},
    {"stats", "evicted_scripts", METRIC_COUNTER, offsetof(struct scripting, cache.evictions),
     .help = "Scripts that EVAL had cached and that made way for newer ones."},
};

static void destroy(struct service *service) {
    struct scripting *scripting = CONTAINER_OF(service, struct scripting, service);
    flush(scripting);
    memory_free(scripting->runner.instance->memory, scripting);
}

struct section *scripting_install(struct instance *instance) {
    struct scripting *scripting = memory_allocate_zeroed(instance->memory, sizeof *scripting);
    scripting->service.destroy = destroy;
    runner_init(&scripting->runner, instance, ROUTINE_SCRIPT, &scripting->limits);
    script_cache_init(&scripting->cache, instance->memory);
    instance_add_service(instance, &scripting->service);
    command_table_add(instance->commands, "scripting", command_rows, COUNT_OF(command_rows), scripting);
    options_declare(instance->options, option_rows, COUNT_OF(option_rows), &scripting->limits);
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), scripting);
    return functions_install(instance, &scripting->limits);
}
