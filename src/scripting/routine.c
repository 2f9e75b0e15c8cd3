#include "scripting/routine.h"

const char *const routine_flag_names[] = {
    "no-writes", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys", NULL};

unsigned routine_flag_named(struct slice name) {
    for (size_t i = 0; routine_flag_names[i]; i++) {
        if (slice_is(name, routine_flag_names[i]))
            return 1U << i;
    }
    return 0;
}
