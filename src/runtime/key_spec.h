/* Where a command's keys are among its arguments, and what it does to each: Redis's key specifications. */
#pragma once

#include <stdint.h>

#include "base/slice.h"

/* As COMMAND names them. A key has exactly one of the first four. */
enum key_flag {
    KEY_RO = 1 << 0,
    KEY_RW = 1 << 1,
    KEY_OW = 1 << 2,
    KEY_RM = 1 << 3,
    KEY_ACCESS = 1 << 4, /* the caller learns or copies its data */
    KEY_UPDATE = 1 << 5,
    KEY_INSERT = 1 << 6,
    KEY_DELETE = 1 << 7,
    KEY_NOT_KEY = 1 << 8,    /* a shard channel: it has a slot, but is no key */
    KEY_INCOMPLETE = 1 << 9, /* a client cannot find all the keys by this specification */
    KEY_VARIABLE = 1 << 10,  /* the flags are the most that the command may do: its options decide */

    KEY_ANY_WRITE = KEY_RW | KEY_OW | KEY_RM,

    /* The usual combinations. */
    KEY_INSPECTED = KEY_RO,
    KEY_READ = KEY_RO | KEY_ACCESS,
    KEY_UPDATED = KEY_RW | KEY_UPDATE,
    KEY_READ_UPDATED = KEY_UPDATED | KEY_ACCESS,
    KEY_ADDED_TO = KEY_RW | KEY_INSERT,
    KEY_TRIMMED = KEY_RW | KEY_DELETE,
    KEY_POPPED = KEY_TRIMMED | KEY_ACCESS,
    KEY_REPLACED = KEY_OW | KEY_UPDATE,
    KEY_CREATED = KEY_OW | KEY_INSERT,
    KEY_REMOVED = KEY_RM | KEY_DELETE,
};

enum {
    KEY_SPECS_MAX = 3
};

/* `count` arguments from `first`, `step` apart. */
struct key_run {
    size_t first, count, step;
    unsigned flags;
};

struct key_spec {
    unsigned flags;      /* 0 in an unused one */
    int first;           /* with a keyword, where the search for it starts; 0 if only `adjust` can find the keys */
    int last;            /* past `first`, or from the end if negative */
    int step;            /* from one key to the next */
    int share;           /* if not 0, only one part in this many of the arguments are keys, as in XREAD */
    bool is_counted;     /* the argument at `first` says how many keys follow it */
    const char *keyword; /* in capitals; the keys follow it */
    /* Corrects what the fields above give, by the command's options. */
    void (*adjust)(struct key_run *run, const struct slice *argv, size_t argc);
};

/* clang-format off */
#define NO_KEYS {{.flags = 0}}
#define KEY(at, use) {.flags = (use), .first = (at), .step = 1}
/* `to` counts as `last` does. */
#define KEY_RANGE(from, to, by, use) {.flags = (use), .first = (from), .last = (to), .step = (by)}
#define COUNTED_KEYS(at, use) {.flags = (use), .first = (at), .step = 1, .is_counted = true}
/* clang-format on */

/* The keys of one request. */
struct key_list {
    struct key_run runs[KEY_SPECS_MAX];
    size_t run_count;
    bool is_malformed; /* a count of keys is no number, or too large: the handler will refuse the request */
};

/* The request must have the command's arity. */
void key_list_find(struct key_list *list, const struct key_spec *specs, const struct slice *argv, size_t argc);

static inline struct slice key_run_at(const struct key_run *run, const struct slice *argv, size_t index) {
    return argv[run->first + index * run->step];
}

/* Whether its keys are at the same places in every request. */
static inline bool key_spec_is_fixed(const struct key_spec *spec) {
    return spec->first > 0 && !spec->keyword && !spec->is_counted && !spec->share;
}
