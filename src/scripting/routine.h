/* What can be run: a cached script, or a function of a library. */
#pragma once

#include <lua.h>

#include "base/slice.h"

enum routine_kind {
    ROUTINE_SCRIPT,
    ROUTINE_FUNCTION
};

/* But for the last, in the order of routine_flag_names. */
enum script_flag {
    SCRIPT_NO_WRITES = 1 << 0,
    SCRIPT_ALLOW_OOM = 1 << 1,
    SCRIPT_ALLOW_STALE = 1 << 2,
    SCRIPT_NO_CLUSTER = 1 << 3,
    SCRIPT_ALLOW_CROSS_SLOT = 1 << 4,
    SCRIPT_DECLARES_FLAGS = 1 << 5, /* it is a function, or has a first line such as "#!lua" */
};

struct routine {
    struct slice name; /* a script's is its digest */
    int function;      /* the registry's reference */
    unsigned flags;
    bool is_one_line;
};

/* Ends with NULL. */
extern const char *const routine_flag_names[];

/* In any letter case. 0 for an unknown name. */
unsigned routine_flag_named(struct slice name);
