#include "commands/families.h"

#include "commands/installers.h"
#include "runtime/blocking.h"
#include "runtime/due_members.h"
#include "runtime/flights.h"
#include "runtime/notifications.h"
#include "runtime/pubsub.h"
#include "runtime/transactions.h"

void families_install(struct instance *instance) {
    sessions_install(instance);
    caching_install(instance);
    strings_install(instance);
    strings_install_setters(instance);
    strings_install_increx(instance);
    strings_install_lcs(instance);
    strings_install_bits(instance);
    strings_install_bit_fields(instance);
    keys_install(instance);
    keys_install_expire(instance);
    keys_install_databases(instance);
    sort_install(instance);
    hashes_install(instance);
    hashes_install_deadlines(instance);
    sets_install(instance);
    sets_install_algebra(instance);
    lists_install(instance);
    lists_install_pops(instance);
    zsets_install(instance);
    zsets_install_ranges(instance);
    zsets_install_pops(instance);
    zsets_install_algebra(instance);
    hyperloglog_install(instance);
    geo_install(instance);
    geo_install_search(instance);
    streams_install(instance);
    members_install_deadlines(instance);
    due_members_install(instance);
    blocking_install(instance);
    flights_install(instance);
    transactions_install(instance);
    pubsub_install(instance);
    notifications_install(instance);
    rules_install(instance);
    drop_install(instance);
    capacity_install(instance);
}
