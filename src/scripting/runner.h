/* Runs one script at a time: decides what it may do, runs its commands, and answers other clients while it is slow. */
#pragma once

#include "runtime/admission.h"
#include "scripting/cache.h"
#include "scripting/interpreter.h"

/* What lasts for one script. */
struct script_run {
    struct call *call; /* NULL when none is running */
    const struct script *script;
    bool read_only;
    bool may_grow; /* whether commands that need memory are let through */
    bool has_written;
    uint64_t start_ticks;
};

struct runner {
    struct instance *instance;
    int64_t busy_threshold_ms, memory_limit_bytes; /* options */
    struct interpreter *interpreter;               /* NULL until the first script */
    int globals;                                   /* see sandbox_open */
    struct script_run run;
    /* The script's own client, and its output. */
    struct client *client;
    struct output replies;
    struct buffer arguments;
    struct gate busy_gate;
};

void runner_init(struct runner *runner, struct instance *instance);
/* Starts the interpreter if need be. NULL after an error reply. */
lua_State *runner_open(struct runner *runner, struct call *call);
/* Frees all that runner_open made, compiled functions included. */
void runner_close(struct runner *runner);
/* How large the Lua heap may grow just now. */
size_t runner_cap_bytes(const struct runner *runner);

/* For an EVAL or EVALSHA whose first `key_count` arguments after the count are keys. */
void runner_run(struct runner *runner, struct call *call, const struct script *script, size_t key_count);
/* Runs a command for the script, and leaves its reply in `replies`. Returns false when that is an error. */
bool runner_execute(struct runner *runner, const struct slice *argv, size_t argc);
/* For SCRIPT KILL. */
void runner_kill(struct runner *runner, struct call *call);
