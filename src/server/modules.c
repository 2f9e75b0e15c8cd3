#include "server/modules.h"

#include "commands/families.h"
#include "scripting/scripting.h"
#include "server/compatibility.h"
#include "server/process.h"

static void install_families(struct instance *instance) {
    sessions_install(instance);
    strings_install(instance);
    keys_install(instance);
    hashes_install(instance);
    sets_install(instance);
    lists_install(instance);
    zsets_install(instance);
    sort_install(instance);
    blocking_install(instance);
    transactions_install(instance);
    pubsub_install(instance);
    rules_install(instance);
}

/* Services start in this order. */
struct process *modules_install(struct instance *instance, const struct configuration *configuration) {
    /* First, as it forks and blocks signals, which must come before any thread. */
    struct process *process = process_install(instance);
    memory_limit_install(instance);
    reception_install(instance);
    install_families(instance);
    scripting_install(instance);
    (void)configuration;

    /* Last, as it stands in for what the others have not declared. */
    compatibility_install(instance);
    return process;
}
