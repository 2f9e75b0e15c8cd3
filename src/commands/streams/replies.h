/* IDs and entries as replies. */
#pragma once

#include "runtime/call.h"
#include "types/stream/stream.h"

void reply_stream_id(struct output *out, struct stream_id id);
/* An array of its ID, its fields, and `more` elements that the caller adds. It uses the entry up. */
void reply_stream_entry(struct output *out, struct stream_entry *entry, size_t more);

/* The first `count` entries from one of its ends. */
struct stream_range {
    struct stream_id low, high;
    uint64_t count;
    bool is_reversed;
};

/* Both end a handler's reply, in slices if it is long. The first gives an array of entries. The second gives one for
   each stream, with its key, as XREAD does. */
void reply_stream_range(struct call *call, const struct object *stream, struct stream_range range);
void reply_stream_ranges(struct call *call, const struct object *const *streams, const struct stream_range *ranges,
                         size_t count);
/* The start of XREAD's answer for one stream. */
void reply_stream_key(struct output *out, struct slice key);
