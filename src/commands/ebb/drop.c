/* EBB DROP. */
#include "keyspace/drop.h"

#include "commands/installers.h"
#include "runtime/call.h"

static void run_drop(struct call *call) {
    struct slice prefix = call->argv[2];
    if (!prefix.length) {
        call_error(call, "ERR the prefix is empty; FLUSHALL removes every key");
    } else if (prefix.length > PREFIX_TREE_MAX_BYTES) {
        call_error(call, "ERR a prefix can have at most %d bytes", PREFIX_TREE_MAX_BYTES);
    } else if (!drops_have_room(call->keyspace) && !call_is_replayed(call)) {
        call_error(call, "TRYAGAIN %d drops are still being reclaimed", DROPS_MAX);
    } else {
        drops_add(call->keyspace, prefix);
        call_count_changes(call, 1);
        reply_ok(call->out);
    }
}

static const struct command_row rows[] = {
    {"ebb|drop", run_drop, 3,
     COMMAND_WRITE | CONCERNS(SUBJECT_LAST_IS_PREFIX) | UNKNOWN_TO(PEERS_FOREIGN) |
         ALSO_IN(CATEGORY_KEYSPACE | CATEGORY_DANGEROUS),
     .syntax = "prefix", .summary = "Removes every key under a prefix, in all databases, at once."},
};

void drop_install(struct instance *instance) {
    command_table_add(instance->commands, "server", rows, COUNT_OF(rows), NULL);
}
