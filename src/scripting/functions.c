#include "scripting/functions.h"

#include "base/clock.h"
#include "base/glob.h"
#include "base/metric.h"
#include "runtime/module.h"
#include "scripting/registration.h"

enum {
    FUNCTION_OPCODE = 245,
    /* Of script-memory-limit: the most that the code of all libraries may take. */
    CODE_SHARE = 8,
};

struct functions {
    struct module module;
    struct runner runner;
    struct catalog catalog;
    struct section section;
};

static lua_State *lua_of(const struct functions *functions) {
    return functions->runner.interpreter ? functions->runner.interpreter->lua : NULL;
}

static void flush(struct functions *functions) {
    catalog_clear(&functions->catalog, NULL);
    runner_close(&functions->runner);
}

static bool has_room_for(const struct functions *functions, const struct section_change *change, struct text *error) {
    size_t bytes = change->policy == SECTION_FLUSH ? 0 : functions->catalog.bytes;
    for (size_t i = 0; i < change->count; i++)
        bytes += change->records[i].length;
    return change->is_replayed || bytes <= (size_t)functions->runner.limits->memory_bytes / CODE_SHARE ||
           text_fail(error, "OOM libraries would take more than script-memory-limit allows");
}

static bool stage(struct functions *functions, const struct section_change *change, struct catalog *staged,
                  struct text *error) {
    if (!has_room_for(functions, change, error))
        return false;
    if (!runner_open(&functions->runner))
        return text_fail(error, RUNNER_OPEN_ERROR);
    for (size_t i = 0; i < change->count; i++) {
        if (!registration_load(&functions->runner, staged, change->records[i], change->is_replayed, error))
            return false;
    }
    return true;
}

static bool change_libraries(struct section *section, const struct section_change *change, struct text *error) {
    struct functions *functions = CONTAINER_OF(section, struct functions, section);
    if (change->count == 0) {
        if (change->policy == SECTION_FLUSH)
            flush(functions);
        return true;
    }
    struct catalog staged;
    catalog_init(&staged, functions->catalog.memory);
    bool is_changed = stage(functions, change, &staged, error) &&
                      catalog_merge(&functions->catalog, &staged, change->policy, lua_of(functions), error);
    catalog_clear(&staged, lua_of(functions));
    return is_changed;
}

static void visit_libraries(const struct section *section, record_visitor *visit, void *context) {
    const struct functions *functions = CONTAINER_OF(section, const struct functions, section);
    CHAIN_EACH (link, &functions->catalog.libraries)
        visit(context, library_of(link)->code);
}

/* Of one library. Redis words a clash of names otherwise here than in FUNCTION RESTORE. */
static bool load_library(struct functions *functions, const struct section_change *change, struct text *error) {
    struct catalog staged;
    catalog_init(&staged, functions->catalog.memory);
    bool is_loaded = stage(functions, change, &staged, error);
    if (is_loaded && change->policy == SECTION_APPEND) {
        struct slice name = library_of(staged.libraries.next)->name;
        is_loaded = !catalog_find_library(&functions->catalog, name) ||
                    text_fail(error, "ERR Library '%.*s' already exists", CALL_SHOWN(name));
    }
    is_loaded = is_loaded && catalog_merge(&functions->catalog, &staged, change->policy, lua_of(functions), error);
    catalog_clear(&staged, lua_of(functions));
    return is_loaded;
}

static void run_function_load(struct call *call) {
    struct functions *functions = call->module;
    struct section_change change = {&call->argv[call->argc - 1], 1, SECTION_APPEND, call_is_replayed(call)};
    for (size_t i = 2; i < call->argc - 1; i++) {
        if (!slice_is(call->argv[i], "replace")) {
            call_error(call, "ERR Unknown option given: %.*s", CALL_SHOWN(call->argv[i]));
            return;
        }
        change.policy = SECTION_REPLACE;
    }
    struct text error = {0};
    if (load_library(functions, &change, &error)) {
        call_count_changes(call, 1);
        reply_bulk(call->out, library_of(functions->catalog.libraries.previous)->name);
    } else {
        call_error(call, "%s", error.data);
    }
    text_free(&error);
}

static void run_function_delete(struct call *call) {
    struct functions *functions = call->module;
    struct library *library = catalog_find_library(&functions->catalog, call->argv[2]);
    if (!library) {
        call_error(call, "ERR Library not found");
        return;
    }
    catalog_remove(&functions->catalog, library, lua_of(functions));
    call_count_changes(call, 1);
    reply_ok(call->out);
}

static void run_function_flush(struct call *call) {
    if (call->argc > 3) {
        call_subcommand_error(call);
    } else if (call->argc == 3 && !slice_is(call->argv[2], "sync") && !slice_is(call->argv[2], "async")) {
        call_error(call, "ERR FUNCTION FLUSH only supports SYNC|ASYNC option");
    } else {
        flush(call->module);
        call_count_changes(call, 1);
        reply_ok(call->out);
    }
}

static void reply_function(struct output *out, const struct library_function *function) {
    reply_map(out, 3);
    reply_bulk_text(out, "name");
    reply_bulk(out, function->routine.name);
    reply_bulk_text(out, "description");
    if (function->description.data)
        reply_bulk(out, function->description);
    else
        reply_null(out);
    reply_bulk_text(out, "flags");
    unsigned flags = function->routine.flags & ~(unsigned)SCRIPT_DECLARES_FLAGS;
    reply_set(out, (size_t)__builtin_popcount(flags));
    for (size_t i = 0; routine_flag_names[i]; i++) {
        if (flags & 1U << i)
            reply_status(out, slice_of(routine_flag_names[i]));
    }
}

static void reply_library(struct output *out, const struct library *library, bool with_code) {
    reply_map(out, 3 + with_code);
    reply_bulk_text(out, "library_name");
    reply_bulk(out, library->name);
    reply_bulk_text(out, "engine");
    reply_bulk_text(out, "LUA");
    reply_bulk_text(out, "functions");
    struct output_mark mark = output_leave_mark(out);
    size_t count = 0;
    CHAIN_EACH (link, &library->functions) {
        reply_function(out, library_function_of(link));
        count++;
    }
    reply_array_at(out, mark, count);
    if (with_code) {
        reply_bulk_text(out, "library_code");
        reply_bulk(out, library->code);
    }
}

static bool parse_list_options(struct call *call, bool *with_code, const struct slice **pattern) {
    for (size_t i = 2; i < call->argc && !call->failed; i++) {
        if (!*with_code && slice_is(call->argv[i], "withcode"))
            *with_code = true;
        else if (*pattern || !slice_is(call->argv[i], "libraryname"))
            call_error(call, "ERR Unknown argument %.*s", CALL_SHOWN(call->argv[i]));
        else if (++i == call->argc)
            call_error(call, "ERR library name argument was not given");
        else
            *pattern = &call->argv[i];
    }
    return !call->failed && (!*pattern || call_check_patterns(call, *pattern, 1));
}

static void run_function_list(struct call *call) {
    const struct functions *functions = call->module;
    bool with_code = false;
    const struct slice *pattern = NULL;
    if (!parse_list_options(call, &with_code, &pattern))
        return;
    struct output_mark mark = output_leave_mark(call->out);
    size_t count = 0;
    CHAIN_EACH (link, &functions->catalog.libraries) {
        if (pattern && !glob_match(*pattern, library_of(link)->name, true))
            continue;
        reply_library(call->out, library_of(link), with_code);
        count++;
    }
    reply_array_at(call->out, mark, count);
}

static void reply_running(struct call *call, const struct script_run *run) {
    struct output *out = call->out;
    reply_map(out, 3);
    reply_bulk_text(out, "name");
    reply_bulk(out, run->routine->name);
    reply_bulk_text(out, "command");
    reply_array(out, run->call->argc);
    for (size_t i = 0; i < run->call->argc; i++)
        reply_bulk(out, run->call->argv[i]);
    reply_bulk_text(out, "duration_ms");
    reply_integer(out, (int64_t)((double)(clock_ticks() - run->start_ticks) * call->instance->us_per_tick / 1000));
}

static void run_function_stats(struct call *call) {
    const struct functions *functions = call->module;
    struct output *out = call->out;
    if (runner_refuse_for_other(&functions->runner, call))
        return;
    reply_map(out, 2);
    reply_bulk_text(out, "running_script");
    if (functions->runner.run.call)
        reply_running(call, &functions->runner.run);
    else
        reply_null(out);
    reply_bulk_text(out, "engines");
    reply_map(out, 1);
    reply_bulk_text(out, "LUA");
    reply_map(out, 2);
    reply_bulk_text(out, "libraries_count");
    reply_integer(out, (int64_t)functions->catalog.library_names.count);
    reply_bulk_text(out, "functions_count");
    reply_integer(out, (int64_t)functions->catalog.function_names.count);
}

static void run_function_kill(struct call *call) {
    struct functions *functions = call->module;
    runner_kill(&functions->runner, call);
}

static void run_fcall(struct call *call) {
    struct functions *functions = call->module;
    const struct library_function *function = catalog_find_function(&functions->catalog, call->argv[1]);
    size_t key_count;
    if (!function)
        call_error(call, "ERR Function not found");
    else if (runner_parse_key_count(call, "ERR Bad number of keys provided", &key_count))
        runner_run(&functions->runner, call, &function->routine, key_count);
}

enum {
    CALLS = COMMAND_NO_SCRIPT | COMMAND_WHILE_STALE,
    CHANGES = COMMAND_NO_SCRIPT | COMMAND_WRITE,
    WATCHES = COMMAND_NO_SCRIPT | COMMAND_WHILE_BUSY,
};

#define ARGUMENTS "function numkeys [key [key ...]] [arg [arg ...]]"

static const struct command_row command_rows[] = {
    {"fcall",
     run_fcall,
     -3,
     CALLS | COMMAND_MAY_REPLICATE,
     {COUNTED_KEYS(2, KEY_READ_UPDATED)},
     ARGUMENTS,
     "Calls a function."},
    {"fcall_ro",
     run_fcall,
     -3,
     CALLS | COMMAND_READONLY,
     {COUNTED_KEYS(2, KEY_READ)},
     ARGUMENTS,
     "Calls a function that is flagged no-writes."},
    {"function|load", run_function_load, -3, CHANGES | COMMAND_GROWS, NO_KEYS, "[REPLACE] code",
     "Loads a library of Lua functions."},
    {"function|delete", run_function_delete, 3, CHANGES, NO_KEYS, "library-name", "Removes a library."},
    {"function|flush", run_function_flush, -2, CHANGES, NO_KEYS, "[ASYNC|SYNC]", "Removes all libraries."},
    {"function|list", run_function_list, -2, COMMAND_NO_SCRIPT, NO_KEYS, "[LIBRARYNAME pattern] [WITHCODE]",
     "Lists the libraries and their functions."},
    {"function|stats", run_function_stats, 2, WATCHES, NO_KEYS, "",
     "Shows the function that is running, and counts those that are loaded."},
    {"function|kill", run_function_kill, 2, WATCHES, NO_KEYS, "",
     "Stops the function that is running, unless it has written."},
};

static double read_heap_bytes(void *owner) {
    const struct interpreter *interpreter = ((const struct functions *)owner)->runner.interpreter;
    return interpreter ? (double)interpreter->used_bytes : 0;
}

static const struct metric_row metric_rows[] = {
    {"memory", "number_of_functions", METRIC_GAUGE, offsetof(struct functions, catalog.function_names.count),
     .help = "Functions in all libraries."},
    {"memory", "number_of_libraries", METRIC_GAUGE, offsetof(struct functions, catalog.library_names.count),
     .help = "Libraries of functions."},
    {"memory", "used_memory_vm_functions", METRIC_GAUGE, .read = read_heap_bytes,
     .help = "Bytes in the Lua heap of functions, which are part of used_memory."},
    {"memory", "used_memory_functions", METRIC_GAUGE, offsetof(struct functions, catalog.bytes),
     .help = "Bytes that hold the code of libraries."},
};

static void destroy(struct service *service) {
    flush(module_of(service));
    module_free(service);
}

struct section *functions_install(struct instance *instance, const struct script_limits *limits) {
    struct functions *functions = module_create(instance, sizeof *functions, (struct service){.destroy = destroy});
    runner_init(&functions->runner, instance, ROUTINE_FUNCTION, limits);
    catalog_init(&functions->catalog, instance->memory);
    functions->section =
        (struct section){.opcode = FUNCTION_OPCODE, .each = visit_libraries, .change = change_libraries};
    command_table_add(instance->commands, "scripting", command_rows, COUNT_OF(command_rows), functions);
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), functions);
    return &functions->section;
}
