#include "server/modules.h"

#include "access/renaming.h"
#include "cluster/cluster.h"
#include "commands/ebb/auditor.h"
#include "commands/families.h"
#include "dashboard/dashboard.h"
#include "persistence/persistence.h"
#include "replication/replication.h"
#include "scripting/scripting.h"
#include "server/compatibility.h"
#include "server/machine.h"
#include "server/process.h"

static void install_administration(struct instance *instance, const struct configuration *configuration) {
    config_commands_install(instance, configuration);
    info_install(instance);
    client_commands_install(instance);
    client_limits_install(instance);
    client_buffers_install(instance);
    io_threads_install(instance);
    pause_install(instance);
    slowlog_install(instance);
    latency_install(instance);
    percentiles_install(instance);
    memory_doctor_install(instance);
    monitor_install(instance);
    introspection_install(instance);
    absent_features_install(instance);
}

/* Services start in this order. */
struct process *modules_install(struct instance *instance, const struct configuration *configuration) {
    statistics_install(instance);
    /* It forks and blocks signals, which must come before any thread. */
    struct process *process = process_install(instance);
    memory_limit_install(instance);
    compression_host_install(instance);
    struct auditor *auditor = auditor_install(instance, machine_usable_bytes);
    listening_install(instance, dashboard_install(instance, auditor));
    families_install(instance);
    struct section *functions = scripting_install(instance);
    acl_commands_install(instance);
    renaming_install(instance);
    install_administration(instance, configuration);
    struct cluster *cluster = cluster_install(instance);
    struct persistence *persistence = persistence_install(instance);
    persistence_add_section(persistence, functions);
    cluster_attach(cluster, persistence, replication_install(instance, persistence));
    debug_install(instance, persistence);

    /* Last, as it stands in for what the others have not declared. */
    compatibility_install(instance);
    return process;
}
