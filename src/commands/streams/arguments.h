/* Reading the arguments of stream commands. As in call.h, a call that returns false has replied with an error. */
#pragma once

#include "runtime/call.h"
#include "types/stream/groups.h"

/* What becomes of the pending entries of one that is deleted. */
enum reference_policy {
    REFERENCES_UNSAID,
    REFERENCES_KEPT,     /* KEEPREF, as when nothing is said */
    REFERENCES_DELETED,  /* DELREF */
    REFERENCES_RESPECTED /* ACKED: only an entry that every group has acknowledged is deleted */
};

/* False, without a reply, when the word is no policy or there is one already. */
bool streams_take_policy(struct slice word, enum reference_policy *policy);

void streams_id_error(struct call *call);
bool streams_parse_id(struct call *call, struct slice text, struct stream_id *id);
/* Takes "-" and "+" too. */
bool streams_parse_loose_id(struct call *call, struct slice text, uint64_t default_sequence, struct stream_id *id);
/* The ends of a range, which "(" excludes. `end_text` may be NULL. */
bool streams_parse_range(struct call *call, struct slice start_text, const struct slice *end_text,
                         struct stream_id *start, struct stream_id *end);
/* Checks a run of IDs, before any is acted on. streams_id_at then reads them. */
bool streams_check_ids(struct call *call, size_t first, size_t count);
struct stream_id streams_id_at(const struct call *call, size_t index);

/* The group that argv[2] names, in the stream at argv[1]. */
bool streams_find_group(struct call *call, bool is_write, struct entry *entry, const struct stream_group **group);
void streams_no_group_error(struct call *call, struct slice key, struct slice group);
