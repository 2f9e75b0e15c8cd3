#include <inttypes.h>

#include "base/number.h"
#include "cluster/answers.h"
#include "cluster/bus/bus.h"
#include "cluster/bus/nodes.h"
#include "cluster/commands.h"
#include "cluster/duties.h"
#include "keyspace/slots.h"
#include "runtime/rights.h"

static bool parse_slot(struct call *call, struct slice text, unsigned *slot) {
    int64_t number;
    if (!call_integer_between(call, text, 0, HASH_SLOT_COUNT - 1, &number, "ERR Invalid or out of range slot"))
        return false;
    *slot = (unsigned)number;
    return true;
}

static bool add_range(struct call *call, const struct bus *bus, unsigned first, unsigned last, bool must_be_free,
                      struct slot_set *slots) {
    if (first > last)
        call_error(call, "ERR start slot number %u is greater than end slot number %u", first, last);
    for (unsigned slot = first; slot <= last && !call->failed; slot++) {
        if (must_be_free == (bus->owners[slot] != NULL))
            call_error(call, "ERR Slot %u is already %s", slot, must_be_free ? "busy" : "unassigned");
        else if (slot_set_has(slots, slot))
            call_error(call, "ERR Slot %u specified multiple times", slot);
        slot_set_add(slots, slot);
    }
    return !call->failed;
}

/* `step` is 2 for ranges. */
static void change_slots(struct call *call, size_t step, bool adds) {
    struct bus *bus = cluster_bus(call);
    struct slot_set slots = {0};
    if (!bus)
        return;
    if (call->argc % step) {
        call_arity_error(call);
        return;
    }
    for (size_t i = 2; i < call->argc; i += step) {
        unsigned first, last;
        if (!parse_slot(call, call->argv[i], &first) || !parse_slot(call, call->argv[i + step - 1], &last) ||
            !add_range(call, bus, first, last, adds, &slots))
            return;
    }
    if (adds && !node_is_primary(bus->myself)) {
        call_error(call, "ERR Please use ADDSLOTS only with masters.");
        return;
    }
    EACH_HASH_SLOT (slot, &slots) {
        if (adds)
            duties_finish_purge(call->module, slot);
        slot_set_owner(bus, slot, adds ? bus->myself : NULL);
    }
    answers_confirm(call);
}

static void run_addslots(struct call *call) {
    change_slots(call, 1, true);
}

static void run_addslotsrange(struct call *call) {
    change_slots(call, 2, true);
}

static void run_delslots(struct call *call) {
    change_slots(call, 1, false);
}

static void run_delslotsrange(struct call *call) {
    change_slots(call, 2, false);
}

static void run_flushslots(struct call *call) {
    struct bus *bus = cluster_bus(call);
    if (bus && database_size(call->keyspace, 0).keys) {
        call_error(call, "ERR DB must be empty to perform CLUSTER FLUSHSLOTS.");
    } else if (bus) {
        node_drop_slots(bus, bus->myself);
        answers_confirm(call);
    }
}

static struct cluster_node *find_primary(struct call *call, const struct bus *bus, struct slice id) {
    struct cluster_node *node = node_find(bus, id);
    if (!node || node->flags & NODE_HANDSHAKE)
        call_error(call, "ERR %s node %.*s", slice_is(call->argv[3], "node") ? "Unknown" : "I don't know about",
                   CALL_SHOWN(id));
    else if (!node_is_primary(node))
        call_error(call, "ERR Target node is not a master");
    return call->failed ? NULL : node;
}

static void open_slot(struct call *call, struct bus *bus, unsigned slot, bool imports) {
    if (imports == (bus->owners[slot] == bus->myself)) {
        call_error(call, "ERR I'm %s the owner of hash slot %u", imports ? "already" : "not", slot);
        return;
    }
    struct cluster_node *partner = find_primary(call, bus, call->argv[4]);
    if (partner == bus->myself) {
        call_error(call, "ERR A node cannot move a slot to or from itself");
    } else if (partner) {
        duties_finish_purge(call->module, slot);
        slot_set_partner(bus, slot, partner);
    }
}

static void assign_slot(struct call *call, struct bus *bus, unsigned slot) {
    struct cluster_node *owner = find_primary(call, bus, call->argv[4]);
    if (owner && owner != bus->myself && bus->owners[slot] == bus->myself && keyspace_slot_size(call->keyspace, slot)) {
        call_error(call, "ERR Can't assign hashslot %u to a different node while I still hold keys for this hash slot.",
                   slot);
    } else if (owner) {
        if (owner == bus->myself)
            duties_finish_purge(call->module, slot);
        bus_assign_slot(bus, slot, owner);
    }
}

static void run_setslot(struct call *call) {
    /* Valkey tells its replicas, which here learn of a slot's owner from the bus. */
    if (call_is_replayed(call)) {
        reply_ok(call->out);
        return;
    }
    struct bus *bus = cluster_bus(call);
    struct slice action = call->argv[3];
    unsigned slot;
    if (!bus)
        return;
    /* Valkey's TIMEOUT is for that wait for replicas. */
    size_t argc = call->argc - (call->argc > 5 && slice_is(call->argv[call->argc - 2], "timeout") ? 2 : 0);
    if (!node_is_primary(bus->myself))
        call_error(call, "ERR Please use SETSLOT only with masters.");
    else if (!parse_slot(call, call->argv[2], &slot))
        return;
    else if (argc == 5 && (slice_is(action, "importing") || slice_is(action, "migrating")))
        open_slot(call, bus, slot, slice_is(action, "importing"));
    else if (argc == 5 && slice_is(action, "node"))
        assign_slot(call, bus, slot);
    else if (argc == 4 && slice_is(action, "stable"))
        slot_set_partner(bus, slot, NULL);
    else
        call_error(call, "ERR Invalid CLUSTER SETSLOT action or number of arguments. Try CLUSTER HELP");
    if (!call->failed)
        answers_confirm(call);
}

static void run_keyslot(struct call *call) {
    if (cluster_bus(call))
        reply_integer(call->out, hash_slot_of(call->argv[2]));
}

/* What is left of a slot that was lost is as good as gone. */
static uint64_t count_keys(const struct call *call, const struct bus *bus, unsigned slot) {
    return slot_set_has(&bus->lost, slot) ? 0 : keyspace_slot_size(call->keyspace, slot);
}

static void run_countkeysinslot(struct call *call) {
    const struct bus *bus = cluster_bus(call);
    int64_t slot;
    if (bus && call_integer(call, call->argv[2], &slot, NULL) &&
        call_integer_between(call, call->argv[2], 0, HASH_SLOT_COUNT - 1, &slot, "ERR Invalid slot"))
        reply_integer(call->out, (int64_t)count_keys(call, bus, (unsigned)slot));
}

struct slot_listing {
    struct call *call;
    bool is_limited;
    uint64_t count, wanted;
};

static void list_key(void *context, const struct object *object) {
    struct slot_listing *listing = context;
    if (listing->count == listing->wanted ||
        (listing->is_limited && !rights_allow_key(listing->call->client, 0, object_key(object), RIGHT_ANY)))
        return;
    reply_bulk(listing->call->out, object_key(object));
    listing->count++;
}

static void run_getkeysinslot(struct call *call) {
    const struct bus *bus = cluster_bus(call);
    int64_t slot, wanted;
    if (!bus || !call_integer(call, call->argv[2], &slot, NULL) || !call_integer(call, call->argv[3], &wanted, NULL))
        return;
    if (slot < 0 || slot >= HASH_SLOT_COUNT || wanted < 0) {
        call_error(call, "ERR Invalid slot or number of keys");
        return;
    }
    struct slot_listing listing = {call, rights_are_limited(call->client), 0,
                                   MIN((uint64_t)wanted, count_keys(call, bus, (unsigned)slot))};
    struct output_mark mark = output_leave_mark(call->out);
    uint64_t cursor = 0;
    while (listing.count < listing.wanted &&
           (cursor = keyspace_slot_scan(call->keyspace, (unsigned)slot, cursor, list_key, &listing))) {
    }
    reply_array_at(call->out, mark, listing.count);
}

static const struct command_row command_rows[] = {
    {"cluster|keyslot", run_keyslot, 3, CLUSTER_VIEW, NO_KEYS, "key", "A key's slot."},
    {"cluster|countkeysinslot", run_countkeysinslot, 3, COMMAND_WHILE_STALE, NO_KEYS, "slot",
     "Counts this node's keys in a slot."},
    {"cluster|getkeysinslot", run_getkeysinslot, 4, COMMAND_WHILE_STALE, NO_KEYS, "slot count",
     "Lists this node's keys in a slot."},
    {"cluster|addslots", run_addslots, -3, CLUSTER_ADMIN, NO_KEYS, "slot [slot ...]",
     "Takes slots that have no owner."},
    {"cluster|addslotsrange", run_addslotsrange, -4, CLUSTER_ADMIN, NO_KEYS, "first last [first last ...]",
     "Takes ranges of slots that have no owner."},
    {"cluster|delslots", run_delslots, -3, CLUSTER_ADMIN, NO_KEYS, "slot [slot ...]", "Forgets who owns slots."},
    {"cluster|delslotsrange", run_delslotsrange, -4, CLUSTER_ADMIN, NO_KEYS, "first last [first last ...]",
     "Forgets who owns ranges of slots."},
    {"cluster|flushslots", run_flushslots, 2, CLUSTER_ADMIN, NO_KEYS, "", "Gives up all slots of an empty node."},
    {"cluster|setslot", run_setslot, -4, CLUSTER_ADMIN | COMMAND_REPLAYABLE, NO_KEYS,
     "slot IMPORTING node-id|MIGRATING node-id|NODE node-id|STABLE", "Begins, ends or abandons the move of a slot."},
};

void slot_commands_install(struct cluster *cluster) {
    command_table_add(cluster->instance->commands, "cluster", command_rows, COUNT_OF(command_rows), cluster);
}
