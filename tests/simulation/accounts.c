#include "accounts.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "keyspace/expiry/expiry.h"
#include "keyspace/room.h"
#include "keyspace/state.h"
#include "memory/slab.h"
#include "order.h"
#include "persistence/image.h"
#include "persistence/persistence.h"
#include "types/pages.h"
#include "types/value.h"

enum {
    /* Room is made for a write's arguments; the pages that it splits or copies come on top. */
    OVERSHOOT_BYTES = 256 * KIB,
    PACKING_SHARE = 64,
    /* Each size class in use can waste part of a page, and eviction keeps that much free as well. */
    CLASS_WASTE_BYTES = 2 * MEMORY_PAGE_BYTES,
};

struct recount {
    struct simulation *simulation;
    size_t keys, deadlines, bytes, evictable_keys;
    int64_t earliest_ms;
    size_t *block_bytes;
};

static size_t charged_bytes(const struct simulation *simulation) {
    const struct memory *memory = simulation->primary.instance->memory;
    return memory_used(memory) - memory_usage(memory)->resident_bytes[MEMORY_BUFFER];
}

void accounts_reset_ceiling(struct simulation *simulation) {
    size_t limit_bytes = room_limit(simulation->primary.keyspace);
    simulation->ceiling_bytes = limit_bytes ? MAX(limit_bytes, charged_bytes(simulation)) : 0;
}

void accounts_raise_ceiling(struct simulation *simulation) {
    size_t most_bytes = MIN(charged_bytes(simulation), simulation->ceiling_bytes + simulation->needed_bytes);
    simulation->ceiling_bytes = MAX(simulation->ceiling_bytes, most_bytes);
}

void accounts_check(struct simulation *simulation) {
    const struct memory_usage *usage = simulation->primary.keyspace->usage;
    size_t resident_bytes = usage->spare_bytes;
    for (size_t kind = 0; kind < MEMORY_KIND_COUNT; kind++) {
        REQUIRE(usage->block_bytes[kind] <= usage->resident_bytes[kind], "Blocks of kind %zu outgrow their pages",
                kind);
        resident_bytes += usage->resident_bytes[kind];
    }
    REQUIRE(resident_bytes == usage->arena_bytes, "%zu bytes are charged, but their parts add up to %zu",
            usage->arena_bytes, resident_bytes);
    /* Buffers become spare pages when they are freed, and upkeep needs a step to return those. */
    size_t limit_bytes = room_limit(simulation->primary.keyspace);
    size_t charged = charged_bytes(simulation) - usage->spare_bytes;
    if (!limit_bytes)
        return;
    /* A value that is being compressed is there twice. */
    size_t packing_bytes = simulation->primary.keyspace->compression.work ? limit_bytes / PACKING_SHARE : 0;
    REQUIRE(charged <= simulation->ceiling_bytes + OVERSHOOT_BYTES + packing_bytes,
            "%zu bytes are in use, under a limit of %zu and a ceiling of %zu", charged, limit_bytes,
            simulation->ceiling_bytes);
    if (charged_bytes(simulation) <= limit_bytes)
        simulation->ceiling_bytes = limit_bytes;
}

void accounts_check_admission(const struct simulation *simulation) {
    const struct keyspace *keyspace = simulation->primary.keyspace;
    size_t limit_bytes = room_limit(keyspace), most_bytes = limit_bytes + simulation->needed_bytes + OVERSHOOT_BYTES;
    /* A write may evict from its own prefix's reserve. */
    const struct rule *rule = rules_match(keyspace, simulation->model->words->names[simulation->order->key.name]);
    const struct rule *other = rules_match(keyspace, simulation->model->words->names[simulation->order->other.name]);
    most_bytes += MAX(rule ? ledger_evictable(rule).bytes : 0, other ? ledger_evictable(other).bytes : 0);
    REQUIRE(!limit_bytes || room_committed_bytes(keyspace) <= most_bytes + eviction_available_bytes(keyspace),
            "A write was let in, though what cannot be evicted passes the limit");
}

bool accounts_are_short(const struct simulation *simulation, size_t freeable_bytes) {
    const struct keyspace *keyspace = simulation->primary.keyspace;
    const struct memory_usage *usage = keyspace->usage;
    size_t limit_bytes = room_limit(keyspace);
    size_t waste_bytes = usage->classes_in_use * CLASS_WASTE_BYTES + 2 * usage->resident_bytes[MEMORY_FIXED];
    return limit_bytes && room_committed_bytes(keyspace) + simulation->needed_bytes + waste_bytes + limit_bytes / 32 >
                              limit_bytes + freeable_bytes;
}

static void count_object(void *context, struct object *object) {
    struct recount *recount = context;
    const struct memory *memory = recount->simulation->primary.instance->memory;
    recount->keys++;
    recount->deadlines += object_has_deadline(object);
    recount->evictable_keys += !(object->flags & OBJECT_PINNED);
    recount->bytes += value_bytes(memory, object);
    recount->earliest_ms = MIN(recount->earliest_ms, value_next_deadline(object));
    recount->block_bytes[MEMORY_OBJECT] += memory_block_size(memory, object);
    if (!object_is_external(object))
        return;
    recount->simulation->tallies[TALLY_LARGE_VALUES + object_type(object)]++;
    if (object_type(object) != TYPE_STRING)
        recount->block_bytes[MEMORY_PAGE] += ((const struct pages *)object_external(object))->bytes;
    else
        recount->block_bytes[MEMORY_BLOB] += memory_block_size(memory, object_external(object));
}

/* Adds what the keys own to `block_bytes`. */
static void recount_keys(struct simulation *simulation, size_t *block_bytes) {
    const struct keyspace *keyspace = simulation->primary.keyspace;
    CHAIN_EACH (link, &keyspace->live_tables) {
        const struct table *table = table_of_link(link);
        struct recount recount = {simulation, .earliest_ms = NO_DEADLINE, .block_bytes = block_bytes};
        uint64_t cursor = 0;
        do
            cursor = table_scan(table, cursor, count_object, &recount);
        while (cursor);
        REQUIRE(recount.keys == table->key_count && recount.deadlines == table->deadline_count &&
                    recount.evictable_keys == table->pools[POOL_ALL].keys,
                "Database %u miscounts its keys", table->db);
        REQUIRE(recount.bytes == table->bytes, "Database %u counts %zu bytes, but holds %zu", table->db, table->bytes,
                recount.bytes);
        REQUIRE(expiry_bound_ms(keyspace) <= recount.earliest_ms, "Expiry would miss a deadline in database %u",
                table->db);
    }
}

static void check_untouched(const char *start, size_t size) {
    unsigned char resident[UNIT_BYTES / MEMORY_PAGE_BYTES];
    for (size_t done = 0; done < size; done += UNIT_BYTES) {
        memset(resident, 0, sizeof resident);
        CHECK(mincore((void *)(start + done), MIN(size - done, UNIT_BYTES), resident) == 0);
        for (size_t page = 0; page < sizeof resident; page++)
            REQUIRE(!(resident[page] & 1), "The kernel holds a page that is not charged");
    }
}

static void recount_spans(const struct memory *memory) {
    const struct arena *arena = &memory->arena;
    size_t resident_bytes = 0, block_bytes[MEMORY_KIND_COUNT] = {0};
    for (size_t unit = 0; unit < arena->highest_unit; unit += (size_t)1 << arena->spans[unit].order) {
        const struct span *span = &arena->spans[unit];
        size_t charged = span->state == SPAN_VACANT ? 0 : span->resident_bytes;
        resident_bytes += charged;
        if (span->state == SPAN_SLAB || span->state == SPAN_LARGE)
            block_bytes[span->kind] += span->state == SPAN_SLAB ? (size_t)span->live * span->slot_bytes : charged;
        size_t size = MIN(span_capacity(span), (arena->highest_unit - unit) << UNIT_SHIFT);
        check_untouched(arena_address(arena, span) + charged, size - charged);
    }
    REQUIRE(resident_bytes == memory->usage.arena_bytes, "%zu bytes are charged, but the spans hold %zu",
            memory->usage.arena_bytes, resident_bytes);
    REQUIRE(!memcmp(block_bytes, memory->usage.block_bytes, sizeof block_bytes), "The live blocks are miscounted");
}

struct rule_recount {
    const struct keyspace *keyspace;
    const struct rule *rule;
    uint64_t keys, bytes;
};

static void count_for_rule(void *context, struct object *object) {
    struct rule_recount *recount = context;
    if (rules_match(recount->keyspace, object_key(object)) != recount->rule)
        return;
    recount->keys++;
    recount->bytes += value_bytes(recount->keyspace->memory, object) + TENANT_KEY_BYTES;
}

static void recount_rules(const struct keyspace *keyspace) {
    for (size_t i = 0; i < rules_count(keyspace); i++) {
        struct rule_recount recount = {keyspace, rules_at(keyspace, i), 0, 0};
        CHAIN_EACH (link, &keyspace->live_tables) {
            uint64_t cursor = 0;
            do
                cursor = table_scan(table_of_link(link), cursor, count_for_rule, &recount);
            while (cursor);
        }
        const struct rule *rule = recount.rule;
        REQUIRE(rule->tenant.is_counting || (rule->counts.keys == recount.keys && rule->counts.bytes == recount.bytes),
                "The rule %.*s miscounts its keys", SHOWN(rule->prefix.bytes));
    }
}

void accounts_audit(struct simulation *simulation) {
    recount_rules(simulation->primary.keyspace);
    recount_keys(simulation, (size_t[MEMORY_KIND_COUNT]){0});
    recount_spans(simulation->primary.instance->memory);
}

void accounts_audit_at_rest(struct simulation *simulation) {
    const struct keyspace *keyspace = simulation->primary.keyspace;
    if (images_are_busy(persistence_images(simulation->primary.persistence)))
        return;
    size_t owned[MEMORY_KIND_COUNT] = {0};
    const size_t *live = keyspace->usage->block_bytes;
    recount_keys(simulation, owned);
    REQUIRE(!room_pending_bytes(keyspace) && !keyspace->reclaim.pending_values, "Freeing is still said to be pending");
    REQUIRE(owned[MEMORY_OBJECT] == live[MEMORY_OBJECT] && owned[MEMORY_PAGE] == live[MEMORY_PAGE],
            "Keys own %zu of %zu bytes of objects, and %zu of %zu bytes of pages", owned[MEMORY_OBJECT],
            live[MEMORY_OBJECT], owned[MEMORY_PAGE], live[MEMORY_PAGE]);
    /* Copies share a blob, and so does a log that waits to be written. */
    REQUIRE(simulation->archive || keyspace->compression.work || owned[MEMORY_BLOB] >= live[MEMORY_BLOB],
            "A large string has no owner");
    size_t limit_bytes = room_limit(keyspace);
    REQUIRE(!limit_bytes || charged_bytes(simulation) <= limit_bytes || !eviction_available_bytes(keyspace),
            "Upkeep rests with %zu bytes in use, under a limit of %zu", charged_bytes(simulation), limit_bytes);
}
