/* The command table. Each command is declared once, beside its handler; dispatch, COMMAND and the reference read it. */
#pragma once

#include <stdint.h>

#include "base/text.h"
#include "runtime/key_spec.h"

struct call;

enum command_flag {
    COMMAND_WRITE = 1 << 0,
    COMMAND_READONLY = 1 << 1,
    COMMAND_GROWS = 1 << 2, /* Redis's denyoom: room for its arguments is made first, or it is refused */
    COMMAND_FAST = 1 << 3,
    COMMAND_ADMIN = 1 << 4,
    COMMAND_PUBSUB = 1 << 5,
    COMMAND_BLOCKING = 1 << 6,
    COMMAND_NO_SCRIPT = 1 << 7,
    COMMAND_NO_MULTI = 1 << 8,
    COMMAND_NO_AUTH = 1 << 9,
    COMMAND_WHILE_LOADING = 1 << 10,
    COMMAND_WHILE_STALE = 1 << 11,
    COMMAND_WHILE_BUSY = 1 << 12,
    COMMAND_WHILE_SUBSCRIBED = 1 << 13,
    COMMAND_NEVER_QUEUED = 1 << 14, /* runs at once inside MULTI */
    COMMAND_MAY_REPLICATE = 1 << 15,
    COMMAND_SKIP_MONITOR = 1 << 16,
    COMMAND_SKIP_SLOWLOG = 1 << 17,
    COMMAND_KEEPS_BLOBS = 1 << 18, /* stores a large argument as it is, so needs no room for a copy */
    COMMAND_RUNS_QUEUE = 1 << 19,  /* EXEC */
    COMMAND_REPLAYABLE = 1 << 20,  /* it is no write, yet a log or a primary may send it */
    COMMAND_OPENS_QUEUE = 1 << 21, /* MULTI */
    /* As an effect it is "COMMAND key [deadline] FIELDS|MEMBERS count name...", and changes nothing but TTLs. */
    COMMAND_SETS_ELEMENT_TTLS = 1 << 22,
    COMMAND_JOINS_FLIGHTS = 1 << 27, /* a read that cache libraries use; see flights.h */
    COMMAND_ASKS = 1 << 28,          /* as if ASKING had come before it */
    COMMAND_MIGRATES = 1 << 29,      /* in a slot that is moving it runs here, whichever of its keys are */
};

#define COMMAND_ANY_TIME (COMMAND_WHILE_LOADING | COMMAND_WHILE_STALE)

/* For ACL rules, in the order of command_category_names. */
enum command_category {
    CATEGORY_KEYSPACE = 1 << 0,
    CATEGORY_READ = 1 << 1,
    CATEGORY_WRITE = 1 << 2,
    CATEGORY_SET = 1 << 3,
    CATEGORY_SORTEDSET = 1 << 4,
    CATEGORY_LIST = 1 << 5,
    CATEGORY_HASH = 1 << 6,
    CATEGORY_STRING = 1 << 7,
    CATEGORY_BITMAP = 1 << 8,
    CATEGORY_HYPERLOGLOG = 1 << 9,
    CATEGORY_GEO = 1 << 10,
    CATEGORY_STREAM = 1 << 11,
    CATEGORY_PUBSUB = 1 << 12,
    CATEGORY_ADMIN = 1 << 13,
    CATEGORY_FAST = 1 << 14,
    CATEGORY_SLOW = 1 << 15,
    CATEGORY_BLOCKING = 1 << 16,
    CATEGORY_DANGEROUS = 1 << 17,
    CATEGORY_CONNECTION = 1 << 18,
    CATEGORY_TRANSACTION = 1 << 19,
    CATEGORY_SCRIPTING = 1 << 20,
    CATEGORY_EBB = 1 << 21,   /* every subcommand of EBB */
    CATEGORY_AUDIT = 1 << 22, /* reports on the keys of all users */
};

/* Ends with NULL. */
extern const char *const command_category_names[];
/* The index of the name, in any letter case, or -1. */
int command_category_named(struct slice name);

/* Among a row's flags: the categories that follow neither from its other flags nor from its group. */
#define ALSO_IN(categories) ((uint64_t)(categories) << 32)

/* Kinds of replica, as far as they can be told apart. */
enum peer_kind {
    PEER_REDIS_7 = 1 << 0, /* any that does not say more; also Valkey before 9 */
    PEER_REDIS_8 = 1 << 1,
    PEER_VALKEY_9 = 1 << 2,
    PEER_EBB = 1 << 3,
    PEER_KIND_COUNT = 4,
    PEERS_FOREIGN = PEER_REDIS_7 | PEER_REDIS_8 | PEER_VALKEY_9,
};

enum {
    COMMAND_PEERS_SHIFT = 60
};

/* Among a row's flags: the replicas that lack the command, should it ever be an effect. See replication/audience.h. */
#define UNKNOWN_TO(peers) ((uint64_t)(peers) << COMMAND_PEERS_SHIFT)

/* What ACL rules have to allow beside the command and its keys. */
enum command_subject {
    SUBJECT_NONE,
    SUBJECT_FIRST_IS_CHANNEL,
    SUBJECT_CHANNELS,
    SUBJECT_PATTERNS,
    SUBJECT_NEXT_DATABASE, /* its argument becomes the client's database */
    SUBJECT_LAST_IS_DATABASE,
    SUBJECT_TWO_DATABASES,
    SUBJECT_DB_OPTION, /* after two keys */
    SUBJECT_EVERY_DATABASE,
    SUBJECT_LAST_IS_PREFIX, /* of keys that it writes, in every database */
};

/* Also among a row's flags, in four bits above the categories. */
#define SUBJECT_SHIFT 56
#define CONCERNS(subject) ((uint64_t)(subject) << SUBJECT_SHIFT)

struct command_row {
    const char *name; /* in lower case; a subcommand as "config|get", whose container and HELP come by themselves */
    void (*run)(struct call *call);
    int arity; /* with the name; negative for "at least" */
    uint64_t flags;
    struct key_spec keys[KEY_SPECS_MAX];
    const char *syntax; /* the arguments, as "key [NX|XX] [EX seconds]" */
    const char *summary;
};

struct command {
    struct command_row row;
    struct slice word;        /* its name, without its container's */
    struct slice public_word; /* what clients call it: `word`, unless it is renamed; empty if it is disabled */
    size_t index;             /* below command_table_count */
    void (*real_run)(struct call *call); /* the handler, once renaming has put another in the row */
    const char *group;                   /* COMMAND DOCS's: "string", "generic", "sorted-set" and so on */
    void *module;
    unsigned categories, unknown_to;
    size_t first_key; /* the argument that is its first key in every request, or 0 */
    struct command *parent, *subcommands;
    struct command *next; /* the next of its parent's, or of the table's, in the order of declaration */
    uint64_t calls, ticks, rejected_calls, failed_calls;
    struct latencies *latencies; /* from its first call, if `counts_latencies` */
    bool counts_latencies;
};

struct command_table;

/* `run_help` is the handler of every container's HELP. */
struct command_table *command_table_create(void (*run_help)(struct call *call));
void command_table_destroy(struct command_table *table);
/* Copies the rows, not their strings. Handlers get `module` as call->module. */
void command_table_add(struct command_table *table, const char *group, const struct command_row *rows, size_t count,
                       void *module);
struct command *command_table_first(const struct command_table *table);
/* Of commands and subcommands. */
size_t command_table_count(const struct command_table *table);
/* Copies the name, which no other command may have. An empty one disables the command. */
void command_table_rename(struct command_table *table, struct command *command, struct slice name);
void command_table_restore_names(struct command_table *table);
/* By the name that clients use, in any letter case. NULL when there is none. */
struct command *command_table_find(const struct command_table *table, struct slice name);
struct command *command_find_subcommand(const struct command *container, struct slice name);
/* The subcommand that the request names, or else its command, or NULL. */
struct command *command_table_resolve(const struct command_table *table, const struct slice *argv, size_t argc);
/* The same two for the server itself, ACL rules, the log and a primary. A real name comes before a new one. */
struct command *command_table_find_real(const struct command_table *table, struct slice name);
struct command *command_table_resolve_real(const struct command_table *table, const struct slice *argv, size_t argc);
/* Appends its word in capitals. */
void command_append_capitals(const struct command *command, struct text *to);

/* From command_table_first, walks every command and subcommand. NULL at the end. */
static inline struct command *command_after(const struct command *command) {
    if (command->subcommands)
        return command->subcommands;
    return command->next || !command->parent ? command->next : command->parent->next;
}

static inline enum command_subject command_subject(const struct command *command) {
    return (enum command_subject)(command->row.flags >> SUBJECT_SHIFT & 0xf);
}

static inline bool command_accepts(const struct command *command, size_t argc) {
    int arity = command->row.arity;
    return arity < 0 ? argc >= (size_t)-arity : argc == (size_t)arity;
}
