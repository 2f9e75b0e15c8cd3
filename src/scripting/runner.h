/* Runs one script at a time: decides what it may do, runs its commands, and answers other clients while it is slow. */
#pragma once

#include "runtime/admission.h"
#include "scripting/interpreter.h"
#include "scripting/sandbox.h"

#define RUNNER_OPEN_ERROR "ERR The Lua interpreter could not be started"

/* Options. */
struct script_limits {
    int64_t busy_threshold_ms, memory_bytes;
};

/* What lasts for one script. */
struct script_run {
    struct call *call; /* NULL when none is running */
    const struct routine *routine;
    bool read_only;
    bool may_grow; /* whether commands that need memory are let through */
    bool has_written;
    uint64_t start_ticks;
};

struct runner {
    struct instance *instance;
    enum routine_kind kind;
    const struct script_limits *limits;
    struct interpreter *interpreter; /* NULL until the first script */
    struct sandbox sandbox;
    /* While a library's own code runs. */
    struct registration *registration;
    int64_t load_deadline_us;
    struct script_run run;
    /* The script's own client, and its output. */
    struct client *client;
    struct output replies;
    struct buffer arguments;
    struct gate busy_gate;
};

void runner_init(struct runner *runner, struct instance *instance, enum routine_kind kind,
                 const struct script_limits *limits);
/* Starts the interpreter if need be. NULL when that fails. */
lua_State *runner_open(struct runner *runner);
/* Frees all that runner_open made, compiled functions included. */
void runner_close(struct runner *runner);
/* How large the Lua heap may grow just now. */
size_t runner_cap_bytes(const struct runner *runner);

/* Of an EVAL or an FCALL. `message` is as for call_integer. */
bool runner_parse_key_count(struct call *call, const char *message, size_t *key_count);
/* For such a call, whose first `key_count` arguments after the count are keys. */
void runner_run(struct runner *runner, struct call *call, const struct routine *routine, size_t key_count);
/* Runs and pops the code of a library, which sees only what it needs to register its functions. */
bool runner_load(struct runner *runner, size_t cap_bytes, int64_t patience_ms, struct text *error);
/* Runs a command for the script, and leaves its reply in `replies`. Returns false when that is an error. Some
   errors have `product` before the word "command". */
bool runner_execute(struct runner *runner, const struct slice *argv, size_t argc, const char *product);
/* Replies BUSY, and returns true, if the runner of the other kind is busy. */
bool runner_refuse_for_other(const struct runner *runner, struct call *call);
/* For SCRIPT KILL and FUNCTION KILL. */
void runner_kill(struct runner *runner, struct call *call);
