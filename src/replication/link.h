/* A replica's link to its primary, which it makes again whenever it is lost. */
#pragma once

#include "replication/state.h"

enum link_stage {
    LINK_NONE, /* the server is a primary */
    LINK_RESTING,
    LINK_DIALING,
    LINK_GREETING,
    LINK_AWAITS_IMAGE,
    LINK_DOWNLOADING,
    LINK_LOADING,
    LINK_UP,
    LINK_STOPPED, /* by a command that could not be applied; only link_follow goes on */
};

/* `handed_over` hears how asking a replica to take over has ended; `failure` is NULL if it has. */
struct link *link_create(struct replication *replication, void (*handed_over)(struct role *role, const char *failure));
void link_destroy(struct link *link);

/* Follows the primary that the settings name, or none. With `asks_to_take_over`, the first try is the last step of a
   FAILOVER, and role_end_handover hears how it went. Not while the link loads. */
void link_follow(struct link *link, bool asks_to_take_over);
void link_tick(struct link *link);
void link_before_replies(struct link *link);
void link_forget_client(struct link *link, const struct client *client);

enum link_stage link_stage(const struct link *link);
/* Whether a full sync failed after the old data had gone, and none has succeeded since. */
bool link_has_lost_data(const struct link *link);
/* Appends INFO's lines. */
void link_report(const struct link *link, struct text *to);
