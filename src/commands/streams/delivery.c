#include "commands/streams/delivery.h"

#include "memory/buffer.h"

void delivery_of_history(struct stream_edit *edit, struct stream_id after, uint64_t limit) {
    struct output *out = edit->call->out;
    struct output_mark mark = output_leave_mark(out);
    size_t count = 0;
    struct stream_spot spot;
    for (const struct stream_id *id;
         count < limit && (id = stream_tree_seek(edit->stream, &edit->consumer->pending, &after, SEEK_AFTER, &spot));
         count++) {
        struct stream_entry entry;
        after = *id;
        if (stream_find(edit->stream, after, &entry)) {
            reply_stream_entry(out, &entry, 0);
            uint64_t deliveries = stream_pending_find(edit->stream, edit->group, after)->deliveries;
            edit_assign(edit, after, edit->now_ms, one_more_delivery(deliveries));
        } else {
            reply_array(out, 2);
            reply_stream_id(out, after);
            reply_null_array(out);
        }
    }
    reply_array_at(out, mark, count);
}

static int64_t claim_delay_ms(uint64_t age, int64_t claim_idle_ms, int64_t now_ms) {
    int64_t idle_ms = now_ms - MIN(now_ms, stream_age_to_time(age));
    return age < STREAM_AGE_OF_EPOCH ? 0 : claim_idle_ms - MIN(claim_idle_ms, idle_ms);
}

int64_t delivery_delay_ms(const struct pages *stream, const struct stream_group *group, int64_t claim_idle_ms,
                          int64_t now_ms) {
    if (stream_has_entry_after(stream, group->last_id))
        return 0;
    if (claim_idle_ms == NO_CLAIM)
        return INT64_MAX;
    struct stream_spot spot;
    struct stream_entry entry;
    STREAM_TREE_EACH (struct stream_aged, aged, stream, &group->by_age, &spot) {
        if (stream_find(stream, aged->id, &entry))
            return claim_delay_ms(aged->age, claim_idle_ms, now_ms);
    }
    return INT64_MAX;
}

/* They are chosen first, as claiming one moves it to the end of those by age. */
static void choose_idle(const struct stream_edit *edit, uint64_t limit, int64_t claim_idle_ms, struct buffer *ids) {
    struct stream_spot spot;
    struct stream_entry entry;
    STREAM_TREE_EACH (struct stream_aged, aged, edit->stream, &edit->group->by_age, &spot) {
        if (ids->length / sizeof aged->id == limit || claim_delay_ms(aged->age, claim_idle_ms, edit->now_ms))
            break;
        if (stream_find(edit->stream, aged->id, &entry))
            buffer_append(ids, &aged->id, sizeof aged->id);
    }
}

static void reply_with_past(struct output *out, struct stream_entry *entry, int64_t idle_ms, uint64_t deliveries) {
    reply_stream_entry(out, entry, 2);
    reply_integer(out, MAX(idle_ms, 0));
    reply_integer(out, (int64_t)deliveries);
}

static void claim(struct stream_edit *edit, const struct stream_id *ids, size_t count) {
    for (size_t i = 0; i < count; i++) {
        struct stream_entry entry;
        CHECK(stream_find(edit->stream, ids[i], &entry));
        struct stream_pending pending = *stream_pending_find(edit->stream, edit->group, ids[i]);
        reply_with_past(edit->call->out, &entry, edit->now_ms - stream_age_to_time(pending.age), pending.deliveries);
        edit_assign(edit, ids[i], edit->now_ms, one_more_delivery(pending.deliveries));
        edit->consumer->active_ms = edit->now_ms;
    }
}

enum entry_form {
    FORM_SILENT,
    FORM_PLAIN,
    FORM_WITH_PAST
};

static void hand_out(struct stream_edit *edit, struct stream_range range, enum entry_form form, bool needs_ack) {
    struct stream_reader reader;
    struct stream_entry entry;
    stream_reader_open(&reader, edit->stream, range.low, range.high, false);
    CHECK(stream_reader_next(&reader, &entry));
    struct stream_id first = entry.id;
    if (form == FORM_SILENT && !needs_ack)
        entry.id = stream_id_at(edit->stream, first, range.count - 1);
    for (uint64_t left = range.count; form != FORM_SILENT || needs_ack; stream_reader_next(&reader, &entry)) {
        if (needs_ack)
            edit_assign(edit, entry.id, edit->now_ms, 1);
        if (form == FORM_WITH_PAST)
            reply_with_past(edit->call->out, &entry, 0, 0);
        else if (form == FORM_PLAIN)
            reply_stream_entry(edit->call->out, &entry, 0);
        if (!--left)
            break;
    }
    if (needs_ack)
        edit->consumer->active_ms = edit->now_ms;
    stream_group_advance(edit->stream, edit->group, first, entry.id, range.count);
    edit_note_position(edit);
}

static struct stream_range find_news(const struct stream_edit *edit, uint64_t limit) {
    struct stream_range range = {edit->group->last_id, STREAM_ID_MAX, 0, false};
    if (stream_id_increment(&range.low))
        range.count = stream_count(edit->stream, range.low, range.high, limit);
    return range;
}

struct stream_range delivery_without_reply(struct stream_edit *edit, uint64_t limit, bool needs_ack) {
    struct stream_range range = find_news(edit, limit);
    hand_out(edit, range, FORM_SILENT, needs_ack);
    return range;
}

void delivery_of_news(struct stream_edit *edit, uint64_t limit, int64_t claim_idle_ms, bool needs_ack) {
    struct buffer idle = {.memory = edit->call->memory, .kind = MEMORY_BUFFER};
    if (claim_idle_ms != NO_CLAIM)
        choose_idle(edit, limit, claim_idle_ms, &idle);
    size_t idle_count = idle.length / sizeof(struct stream_id);
    struct stream_range range = find_news(edit, limit - idle_count);
    reply_array(edit->call->out, idle_count + range.count);
    claim(edit, (const void *)idle.data, idle_count);
    if (range.count)
        hand_out(edit, range, claim_idle_ms == NO_CLAIM ? FORM_PLAIN : FORM_WITH_PAST, needs_ack);
    buffer_free(&idle);
}
