#include "replication/control.h"

#include "keyspace/expiry/timeline.h"
#include "replication/link.h"
#include "replication/role.h"

struct replication_status replication_status(const struct replication *replication) {
    enum link_stage stage = link_stage(replication->link);
    return (struct replication_status){.offset = replication_offset(replication),
                                       .ping_period_ms = replication->settings.ping_period_s * 1000,
                                       .is_link_up = stage == LINK_UP,
                                       .has_whole_data =
                                           stage != LINK_LOADING && !link_has_lost_data(replication->link)};
}

void replication_start_as_replica(struct replication *replication, const struct endpoint *primary) {
    replication->settings.primary = *primary;
    replication->instance->is_replica = primary->host[0];
    timeline_hold(replication->instance->keyspace, HOLD_FOR_REPLICA, replication->instance->is_replica);
}

void replication_follow(struct replication *replication, const struct endpoint *primary) {
    if (!endpoint_equal(primary, &replication->settings.primary))
        role_change(replication->role, primary);
}

void replication_note_write(const struct replication *replication, struct client *client) {
    client->last_effect = effects_position(replication->instance->effects);
    client->last_offset = replication_offset(replication);
}
