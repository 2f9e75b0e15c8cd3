#include "keyspace/rules/enforcement.h"

#include "keyspace/expiry/timeline.h"
#include "keyspace/state.h"

enum {
    SCANS_PER_STEP = 8,
    /* A renewal puts the deadline this share further off than it must, so that few uses need one. */
    SLIDING_SLACK_SHARE = 17,
    TOLD_PER_STEP = 64,
    KEPT_WRITTEN_BYTES = 4 * KIB
};

enum ruled_as {
    RULED_WRITE,
    RULED_WRITE_BOUND, /* it has its rule's deadline already */
    RULED_USE,
};

/* In `rules.written`, followed by the key; in `rules.untold`, after it. */
struct written_key {
    size_t length;
    uint32_t db;
    enum ruled_as as;
};

static void count_act(struct keyspace *keyspace, uint64_t *count) {
    ++*count;
    keyspace->rules.acts++;
}

static bool rules_deadlines(const struct keyspace *keyspace) {
    return !keyspace->time.replaying && !(keyspace->time.holders & HOLD_FOR_LOADING);
}

/* Draws from what the cap leaves. Drawing first and capping after would bunch keys at the cap. */
static int64_t add_jitter(struct keyspace *keyspace, struct rule *rule, int64_t deadline_ms) {
    const struct rule_terms *terms = &rule->terms;
    int64_t ttl_ms = deadline_ms - keyspace->time.now_ms, most_ms = terms->jitter_ms;
    if (terms->jitter_percent)
        most_ms = MIN(ttl_ms, INT64_MAX / 100) * terms->jitter_percent / 100;
    most_ms = MIN(most_ms, terms->max_ttl_ms ? terms->max_ttl_ms - ttl_ms : NO_DEADLINE - 1 - deadline_ms);
    if (most_ms <= 0)
        return deadline_ms;
    count_act(keyspace, &rule->counts.jittered);
    return deadline_ms + (int64_t)random_below(&keyspace->random, (uint64_t)most_ms + 1);
}

int64_t rules_jitter(struct keyspace *keyspace, struct entry *entry, int64_t deadline_ms) {
    if (LIKELY(!keyspace->rules.any_jitter) || deadline_ms <= keyspace->time.now_ms || !rules_deadlines(keyspace))
        return deadline_ms;
    struct rule *rule = rule_for_entry(&keyspace->rules, entry);
    return rule ? add_jitter(keyspace, rule, deadline_ms) : deadline_ms;
}

static bool is_too_soon(const struct keyspace *keyspace, const struct rule *rule, int64_t deadline_ms) {
    return rule->terms.sliding_ms && deadline_ms - keyspace->time.now_ms < rule->terms.sliding_ms;
}

static bool is_broken_by(const struct keyspace *keyspace, const struct rule *rule, int64_t deadline_ms) {
    const struct rule_terms *terms = &rule->terms;
    return (((terms->default_ttl_ms || terms->sliding_ms) && deadline_ms == NO_DEADLINE) ||
            is_too_soon(keyspace, rule, deadline_ms) ||
            (terms->max_ttl_ms && deadline_ms > keyspace->time.now_ms + terms->max_ttl_ms)) &&
           rules_deadlines(keyspace);
}

static int64_t renew(struct keyspace *keyspace, struct rule *rule) {
    const struct rule_terms *terms = &rule->terms;
    int64_t ttl_ms = terms->sliding_ms + terms->sliding_ms / SLIDING_SLACK_SHARE;
    count_act(keyspace, &rule->counts.renewed);
    return add_jitter(keyspace, rule,
                      keyspace->time.now_ms + (terms->max_ttl_ms ? MIN(ttl_ms, terms->max_ttl_ms) : ttl_ms));
}

/* What takes the place of a deadline that breaks the rule. */
static int64_t bound(struct keyspace *keyspace, struct rule *rule, int64_t deadline_ms) {
    if (deadline_ms == NO_DEADLINE ? rule->terms.sliding_ms > rule->terms.default_ttl_ms
                                   : is_too_soon(keyspace, rule, deadline_ms))
        return renew(keyspace, rule);
    if (deadline_ms == NO_DEADLINE && rule->terms.default_ttl_ms) {
        count_act(keyspace, &rule->counts.defaulted);
        return add_jitter(keyspace, rule, keyspace->time.now_ms + rule->terms.default_ttl_ms);
    }
    count_act(keyspace, &rule->counts.capped);
    return keyspace->time.now_ms + rule->terms.max_ttl_ms;
}

static void remember(struct keyspace *keyspace, const struct entry *entry, enum ruled_as as) {
    struct written_key header = {entry->key.length, entry->db, as};
    char *to = buffer_extend(&keyspace->rules.written, sizeof header + header.length);
    memcpy(to, &header, sizeof header);
    memcpy(to + sizeof header, entry->key.data, header.length);
}

int64_t enforcement_bound_string(struct keyspace *keyspace, struct rule *rule, const struct entry *entry,
                                 int64_t deadline_ms) {
    if (!is_broken_by(keyspace, rule, deadline_ms))
        return deadline_ms;
    if (keyspace->heard_classes & (CHANGE_RULED | CHANGE_GENERIC))
        remember(keyspace, entry, RULED_WRITE_BOUND);
    return bound(keyspace, rule, deadline_ms);
}

void enforcement_note_write(struct keyspace *keyspace, struct rule *rule, const struct entry *entry,
                            struct object *object, const struct object *old) {
    if (rule && rule->terms.pin) {
        if (!old || !(old->flags & OBJECT_PINNED))
            count_act(keyspace, &rule->counts.pinned);
        object->flags |= OBJECT_PINNED;
    } else {
        object->flags &= (uint8_t)~OBJECT_PINNED;
    }
    /* A new deadline may move the object, which its command may still hold: that has to wait. */
    if (rule && is_broken_by(keyspace, rule, object_deadline(object)))
        remember(keyspace, entry,
                 old && is_too_soon(keyspace, rule, object_deadline(object)) &&
                         object_deadline(old) == object_deadline(object)
                     ? RULED_USE
                     : RULED_WRITE);
}

/* A replica leaves renewing to its primary, which does not hear of its reads. */
void enforcement_note_use(struct keyspace *keyspace, struct entry *entry) {
    const struct rule *rule = rule_for_entry(&keyspace->rules, entry);
    if (rule && is_too_soon(keyspace, rule, object_deadline(entry->object)) && rules_deadlines(keyspace) &&
        !(keyspace->time.holders & HOLD_FOR_REPLICA))
        remember(keyspace, entry, RULED_USE);
}

static void announce_deadline(struct keyspace *keyspace, const struct entry *entry) {
    feed_publish(keyspace,
                 &(struct change){CHANGE_RULED, "expire", entry->db, .key = entry->key, .object = entry->object});
}

bool enforcement_tell_step(struct keyspace *keyspace) {
    struct buffer *untold = &keyspace->rules.untold;
    if (LIKELY(!untold->length) || keyspace->time.holders & HOLD_FOR_PAUSE)
        return false;
    for (int i = 0; i < TOLD_PER_STEP && untold->length; i++) {
        struct written_key header;
        struct entry entry;
        memcpy(&header, untold->data + untold->length - sizeof header, sizeof header);
        untold->length -= sizeof header + header.length;
        struct slice key = {untold->data + untold->length, header.length};
        if (keyspace_find(keyspace, header.db, key, FIND_AS_STORED, &entry) && object_has_deadline(entry.object))
            announce_deadline(keyspace, &entry);
    }
    if (!untold->length)
        buffer_free(untold);
    return true;
}

static bool enforce(struct keyspace *keyspace, const struct written_key *header, struct slice key) {
    struct entry entry;
    if (!keyspace_find(keyspace, header->db, key, FIND_AS_STORED, &entry))
        return false;
    struct rule *rule = rule_for_entry(&keyspace->rules, &entry);
    int64_t deadline_ms = object_deadline(entry.object);
    if (rule && is_broken_by(keyspace, rule, deadline_ms))
        keyspace_set_deadline(keyspace, &entry, bound(keyspace, rule, deadline_ms));
    else if (header->as != RULED_WRITE_BOUND || deadline_ms == NO_DEADLINE)
        return false;
    if (header->as == RULED_USE && keyspace->time.holders & HOLD_FOR_PAUSE) {
        buffer_append(&keyspace->rules.untold, key.data, key.length);
        buffer_append(&keyspace->rules.untold, header, sizeof *header);
        return true;
    }
    announce_deadline(keyspace, &entry);
    if (header->as != RULED_USE)
        feed_announce(keyspace, CHANGE_GENERIC, "expire", entry.db, key);
    return true;
}

bool rules_await_enforcement(const struct keyspace *keyspace) {
    return keyspace->rules.written.length != 0;
}

size_t rules_enforce(struct keyspace *keyspace) {
    size_t renewals = 0;
    struct buffer *written = &keyspace->rules.written;
    for (size_t at = 0; at < written->length;) {
        struct written_key header;
        memcpy(&header, written->data + at, sizeof header);
        struct slice key = {written->data + at + sizeof header, header.length};
        renewals += enforce(keyspace, &header, key) && header.as == RULED_USE;
        at += sizeof header + header.length;
    }
    written->length = 0;
    if (written->capacity > KEPT_WRITTEN_BYTES)
        buffer_free(written);
    return renewals;
}

/* Brings a stored key's pin up to date, and returns whether it has one. */
static bool repin(struct keyspace *keyspace, struct table *table, struct object *object) {
    struct rule *rule = rule_for_key(&keyspace->rules, object_key(object));
    bool pinned = rule && rule->terms.pin;
    if (pinned == ((object->flags & OBJECT_PINNED) != 0))
        return pinned;
    struct position position;
    CHECK(table_locate(table, table_hash(table, object_key(object)), object, &position));
    struct footprint before = table_footprint(table, object);
    object->flags ^= OBJECT_PINNED;
    table_replace(table, &position, object, &before);
    if (pinned)
        count_act(keyspace, &rule->counts.pinned);
    return pinned;
}

bool rules_spare(struct keyspace *keyspace, struct table *table, struct position position) {
    return UNLIKELY(table->awaits_pins) && repin(keyspace, table, table_object_at(table, position));
}

/* Each table has its own cursor, so that SWAPDB cannot carry keys past it. */
void enforcement_start_sweep(struct keyspace *keyspace, bool unpinning) {
    CHAIN_EACH (link, &keyspace->live_tables) {
        table_of_link(link)->awaits_pins = true;
        table_of_link(link)->pin_cursor = 0;
    }
    keyspace->rules.in_force = keyspace->rules.sweeping = true;
    keyspace->rules.unpinning |= unpinning;
}

struct pin_sweep {
    struct keyspace *keyspace;
    struct table *table;
};

static void visit_to_repin(void *context, struct object *object) {
    struct pin_sweep *sweep = context;
    repin(sweep->keyspace, sweep->table, object);
}

bool enforcement_sweep_step(struct keyspace *keyspace) {
    struct rules *rules = &keyspace->rules;
    if (LIKELY(!rules->sweeping))
        return false;
    CHAIN_EACH (link, &keyspace->live_tables) {
        struct table *table = table_of_link(link);
        if (!table->awaits_pins)
            continue;
        for (size_t i = 0; i < SCANS_PER_STEP && table->awaits_pins; i++) {
            table->pin_cursor =
                table_scan(table, table->pin_cursor, visit_to_repin, &(struct pin_sweep){keyspace, table});
            table->awaits_pins = table->pin_cursor != 0;
        }
        return true;
    }
    rules->sweeping = rules->unpinning = false;
    rules->in_force = rules_count(keyspace) != 0;
    return false;
}

bool enforcement_unpin_step(struct keyspace *keyspace) {
    return keyspace->rules.unpinning && enforcement_sweep_step(keyspace);
}
