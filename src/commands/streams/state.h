/* What the files of this family share. Their handlers get it as call->module. */
#pragma once

#include "runtime/module.h"

#define OLDER_PEERS (PEER_REDIS_7 | PEER_VALKEY_9)
#define ONLY_IN_REDIS_8 UNKNOWN_TO(OLDER_PEERS)

struct streams {
    struct module module;
    int64_t node_max_entries, node_max_bytes; /* 0 for no limit */
    int64_t idmp_duration_seconds, idmp_limit;
    struct chain untidy_keys; /* collector.c */
    struct feed_listener listener;
};

void streams_install_adding(struct streams *streams);
void streams_install_claims(struct streams *streams);
void streams_install_deleting(struct streams *streams);
void streams_install_expiry(struct streams *streams);
void streams_install_groups(struct streams *streams);
void streams_install_info(struct streams *streams);
void streams_install_pending(struct streams *streams);
void streams_install_ranges(struct streams *streams);
void streams_install_reading(struct streams *streams);
