/* EBB DROP. */
#include "keyspace/drop.h"

#include "commands/installers.h"
#include "runtime/admission.h"
#include "runtime/module.h"

enum {
    COUNT_WAIT_MAX_US = 2000000
};

/* Dropped keys stay in the index until they are reclaimed, so the commands that count it wait for that, a while. */
struct drop_module {
    struct module module;
    struct gate gate;
    int64_t wait_end_us;
};

static enum verdict check_call(struct gate *gate, struct call *call) {
    (void)gate;
    const char *name = call->command->row.name;
    bool counts_keys =
        !strcmp(name, "dbsize") || !strcmp(name, "cluster|countkeysinslot") || !strcmp(name, "cluster|getkeysinslot");
    return counts_keys ? VERDICT_POSTPONE : VERDICT_PASS;
}

static bool step(struct service *service) {
    struct drop_module *module = module_of(service);
    struct instance *instance = module->module.instance;
    if (UNLIKELY(chain_is_linked(&module->gate.link)) &&
        (!drops_are_pending(instance->keyspace) || instance->monotonic_us > module->wait_end_us)) {
        admission_remove_gate(&module->gate);
        client_retry_postponed(instance);
    }
    return false;
}

static void hold_back_counts(struct drop_module *module) {
    if (!chain_is_linked(&module->gate.link))
        module->wait_end_us = module->module.instance->monotonic_us + COUNT_WAIT_MAX_US;
    admission_add_gate(module->module.instance, &module->gate);
}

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
        hold_back_counts(call->module);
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

static void destroy(struct service *service) {
    admission_remove_gate(&((struct drop_module *)module_of(service))->gate);
    module_free(service);
}

void drop_install(struct instance *instance) {
    struct drop_module *module =
        module_create(instance, sizeof *module, (struct service){.step = step, .destroy = destroy});
    module->gate = (struct gate){.place = GATE_DROP, .check = check_call};
    command_table_add(instance->commands, "server", rows, COUNT_OF(rows), module);
}
