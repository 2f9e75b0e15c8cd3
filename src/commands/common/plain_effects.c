#include "commands/common/plain_effects.h"

#include "base/number.h"
#include "runtime/effects.h"
#include "types/string/string_value.h"
#include "types/zset/zset.h"

enum {
    MEMBERS_PER_EFFECT = 64
};

static void propagate_members(struct call *call, struct slice key, const struct object *zset) {
    struct slice argv[2 + 2 * MEMBERS_PER_EFFECT] = {SLICE("ZADD"), key};
    char digits[MEMBERS_PER_EFFECT][NUMBER_DOUBLE_SIZE];
    struct zset_reader reader;
    zset_read_from(&reader, zset, 0, ZSET_ASCENDING);
    for (size_t left = zset_count(zset), count; left > 0; left -= count) {
        count = MIN(left, MEMBERS_PER_EFFECT);
        for (size_t i = 0; i < count; i++) {
            double score;
            argv[3 + 2 * i] = zset_next(&reader, &score);
            argv[2 + 2 * i] = number_format_double(digits[i], score);
        }
        call_propagate(call, argv, 2 + 2 * count);
    }
}

void plain_effects_offer(struct call *call, struct slice key, unsigned unknown_to) {
    struct effects *effects = call->instance->effects;
    if (call_is_replayed(call))
        effects_note_relayed(effects, call->command, unknown_to);
    if (!call->changed || !(effects_audience(effects) & unknown_to))
        return;
    struct entry entry;
    keyspace_find(call->keyspace, call->client->db, key, FIND_QUIETLY, &entry);
    if (entry.object && object_type(entry.object) == TYPE_STRING) {
        call_propagate(call, (struct slice[]){SLICE("SET"), key, string_value(entry.object)}, 3);
        return;
    }
    call_propagate(call, (struct slice[]){SLICE("DEL"), key}, 2);
    if (entry.object)
        propagate_members(call, key, entry.object);
}
