/* What the log and the replicas get: commands that give the same data wherever and whenever they are replayed. */
#pragma once

#include "runtime/instance.h"

enum {
    EFFECT_ANY_DB = -1
};

struct effect {
    int64_t db;
    const struct slice *argv;
    size_t argc;
    bool transient;      /* for replicas but not for the log: PUBLISH */
    bool log_only;       /* the other way round, as a script may ask */
    unsigned unknown_to; /* the peers that lack this form of the command, besides those that its row names */
};

enum effect_route {
    EFFECTS_TO_LOG = 1 << 0,
    EFFECTS_TO_REPLICAS = 1 << 1,
    EFFECTS_TO_ALL = EFFECTS_TO_LOG | EFFECTS_TO_REPLICAS
};

/* Gets effects in order, expiries and evictions among them. Several from one command come inside MULTI and EXEC. */
struct effect_sink {
    struct chain link;
    void (*write)(struct effect_sink *sink, const struct effect *effect);
};

struct effects *effects_create(struct instance *instance);
void effects_destroy(struct effects *effects);
/* Attach a sink between commands, from a task if need be, so that it gets no half of a transaction. */
void effects_attach(struct effects *effects, struct effect_sink *sink);
void effects_detach(struct effects *effects, struct effect_sink *sink);
bool effects_have_sinks(const struct effects *effects);
/* The kinds of replica that listen, or may come back to the backlog: a handler may choose its words by them. */
unsigned effects_audience(const struct effects *effects);
void effects_set_audience(struct effects *effects, unsigned peers);
/* For a replayed command, which goes on to this server's replicas as it came: these kinds lack its form. */
void effects_note_relayed(struct effects *effects, const struct command *command, unsigned unknown_to);
/* Returns and forgets what was noted, and the last command that it was noted for. */
unsigned effects_take_relayed(struct effects *effects, const struct command **command);
/* While the log is replayed: its sinks have had those effects already. */
void effects_mute(struct effects *effects, bool muted);
void effects_emit(struct effects *effects, const struct effect *effect);
/* For a script's redis.set_repl: who gets what is emitted from now on. Expiries and evictions still go to all. */
void effects_route(struct effects *effects, unsigned routes);
/* The effects of an execution wait for its end. These two send them, followed by `last` unless that is NULL, or drop
   them. */
void effects_commit(struct effects *effects, const struct effect *last);
void effects_abort(struct effects *effects);
/* As expiries go: to all, whatever a script has asked for. */
void effects_emit_unrouted(struct effects *effects, const struct effect *effect);
/* For a change that needs a second one, which cannot be made just now. Effects wait from here on. `completion` runs at
   the end of the present execution, or else in effects_settle, and all then leave as one unit. */
void effects_hold_for(struct effects *effects, struct task *completion);
/* Call between pieces of work, before anything that shows the data to a file, a replica or a client. */
void effects_settle(struct effects *effects);
/* Whether there is nothing to commit, and nobody to send to. */
bool effects_are_idle(const struct effects *effects);
/* How many effects sinks have been given so far. */
uint64_t effects_position(const struct effects *effects);
