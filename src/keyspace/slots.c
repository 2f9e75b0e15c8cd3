#include "keyspace/slots.h"

#include "keyspace/key_hash.h"

void keyspace_index_by_slot(struct keyspace *keyspace) {
    CHECK(chain_is_empty(&keyspace->live_tables) && chain_is_empty(&keyspace->reclaim.tables));
    keyspace->settings.by_slot = true;
}

unsigned keyspace_slot_of(const struct keyspace *keyspace, struct slice key) {
    const struct coming_key *offered = keyspace->offered;
    if (offered && key.data == offered->key.data && key.length == offered->key.length)
        return place_slot(hash_place(offered->hash));
    return hash_slot_of(key);
}

uint64_t keyspace_slot_size(const struct keyspace *keyspace, unsigned slot) {
    return keyspace->tables[0] ? keyspace->tables[0]->slots[slot].key_count : 0;
}

struct slot_scan {
    object_visitor *visit;
    void *context;
};

static void pass_on(void *context, struct object *object) {
    const struct slot_scan *scan = context;
    scan->visit(scan->context, object);
}

uint64_t keyspace_slot_scan(struct keyspace *keyspace, unsigned slot, uint64_t cursor, object_visitor *visit,
                            void *context) {
    if (!keyspace_slot_size(keyspace, slot))
        return 0;
    uint64_t end = slot_first_order(slot + 1);
    cursor = table_scan_slots(keyspace->tables[0], MAX(cursor, slot_first_order(slot)), end, pass_on,
                              &(struct slot_scan){visit, context});
    return cursor < end ? cursor : 0;
}
