/* What XREADGROUP gives the edit's consumer from one stream. Each call replies with an array of up to `limit` entries.
 */
#pragma once

#include "commands/streams/edit.h"
#include "commands/streams/replies.h"

enum {
    NO_CLAIM = -1
};

/* Its own pending entries after an ID. */
void delivery_of_history(struct stream_edit *edit, struct stream_id after, uint64_t limit);
/* New entries, and unless `claim_idle_ms` is NO_CLAIM, before them those that have been pending for that long. */
void delivery_of_news(struct stream_edit *edit, uint64_t limit, int64_t claim_idle_ms, bool needs_ack);
/* New entries, of which there must be some. This one leaves the reply to its caller. */
struct stream_range delivery_without_reply(struct stream_edit *edit, uint64_t limit, bool needs_ack);
/* How long until delivery_of_news would find something: 0 if it would now, INT64_MAX if time alone will not do. */
int64_t delivery_delay_ms(const struct pages *stream, const struct stream_group *group, int64_t claim_idle_ms,
                          int64_t now_ms);
