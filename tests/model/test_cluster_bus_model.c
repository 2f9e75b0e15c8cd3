/*
 * Seeded runs of the bus under loss, delay, partitions, stalls, failing disks and restarts. No slot may ever have two
 * owners in one epoch, and all nodes must agree after healing. $EBB_BUS_RUNS sets how many seeds are run.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cluster/bus/claims.h"
#include "cluster/bus/failover.h"
#include "cluster/bus/nodes.h"
#include "cluster/bus/nodes_file.h"
#include "support/engine.h"
#include "support/fake_cluster.h"

enum {
    WATCHED_SLOTS = 32,
    SLOT_STEP = HASH_SLOT_COUNT / WATCHED_SLOTS,
    EPOCHS_MAX = 1024,
    USUAL_RUNS = 12,
};

struct bus_run {
    struct fake_cluster cluster;
    uint64_t seed;
    size_t shards;
    const struct fake_node *claimants[WATCHED_SLOTS][EPOCHS_MAX];
};

#define EACH_FAKE(node, run) \
    for (struct fake_node *node = (run)->cluster.nodes; (node) < (run)->cluster.nodes + (run)->cluster.count; (node)++)

static uint64_t draw(struct bus_run *run, uint64_t bound) {
    return random_below(&run->cluster.random, bound);
}

static void fail_run(struct bus_run *run, const char *what) {
    EACH_FAKE(node, run) {
        printf("%s\n", node->disk.data);
    }
    fail_msg("%s, at %" PRId64 " ms with EBB_SEED=%" PRIu64, what, run->cluster.now_ms, run->seed);
}

static void step(struct bus_run *run) {
    fake_cluster_step(&run->cluster);
    EACH_FAKE(node, run) {
        const struct bus *bus = node->bus;
        for (unsigned i = 0; bus && bus->save_need < SAVE_FIRST && i < WATCHED_SLOTS; i++) {
            if (bus->owners[i * SLOT_STEP] != bus->myself)
                continue;
            assert_true(bus->myself->config_epoch < EPOCHS_MAX);
            const struct fake_node **claimant = &run->claimants[i][bus->myself->config_epoch];
            if (*claimant && *claimant != node)
                fail_run(run, "a slot has had two owners in one epoch");
            *claimant = node;
        }
    }
}

static void pass(struct bus_run *run, int64_t duration_ms) {
    for (int64_t end_ms = run->cluster.now_ms + duration_ms; run->cluster.now_ms < end_ms;)
        step(run);
}

static bool sees_truly(struct bus_run *run, const struct bus *bus) {
    bool is_true = bus->is_ok && bus->node_count == run->cluster.count && !bus->handover.end_ms;
    EACH_FAKE(other, run) {
        const struct cluster_node *truth = other->bus->myself, *seen = node_find(bus, slice_of(truth->id));
        is_true = is_true && seen && !node_is_failing(seen) && node_is_primary(seen) == node_is_primary(truth) &&
                  slot_set_equal(&seen->slots, &truth->slots) &&
                  (truth->primary
                       ? seen->primary && !strcmp(seen->primary->id, truth->primary->id) && node_is_voter(seen->primary)
                       : seen->config_epoch == truth->config_epoch);
    }
    return is_true;
}

static void await_agreement(struct bus_run *run) {
    for (int64_t end_ms = run->cluster.now_ms + 10 * run->cluster.settings.node_timeout_ms + 20000;; pass(run, 200)) {
        bool do_agree = true;
        EACH_FAKE(node, run) {
            do_agree = do_agree && sees_truly(run, node->bus);
        }
        if (do_agree)
            return;
        if (run->cluster.now_ms > end_ms)
            fail_run(run, "the nodes do not come to agree");
    }
}

static struct cluster_node *view(const struct fake_node *viewer, const struct fake_node *seen) {
    return node_find(viewer->bus, slice_of(seen->bus->myself->id));
}

/* As redis-cli --cluster create does. The first `shards` nodes are the primaries. */
static struct bus_run *create_run(uint64_t seed, size_t shards, size_t count, int64_t node_timeout_ms) {
    struct bus_run *run = calloc(1, sizeof *run);
    struct fake_node *nodes = run->cluster.nodes;
    run->seed = seed;
    run->shards = shards;
    fake_cluster_open(&run->cluster, count, node_timeout_ms, seed);
    for (unsigned slot = 0; slot < HASH_SLOT_COUNT; slot++) {
        struct bus *bus = nodes[slot * shards / HASH_SLOT_COUNT].bus;
        slot_set_owner(bus, slot, bus->myself);
    }
    struct node_address first = fake_node_address(nodes);
    for (size_t i = 1; i < count; i++)
        bus_meet(nodes[i].bus, &first);
    await_agreement(run);
    for (size_t i = shards; i < count; i++)
        claims_follow(nodes[i].bus, view(&nodes[i], &nodes[i % shards]));
    pass(run, node_timeout_ms);
    await_agreement(run);
    return run;
}

static void destroy_run(struct bus_run *run) {
    fake_cluster_close(&run->cluster);
    free(run);
}

static void disturb(struct bus_run *run) {
    struct fake_cluster *cluster = &run->cluster;
    struct fake_node *node = &cluster->nodes[draw(run, cluster->count)];
    uint64_t choice = draw(run, 10);
    if (!node->bus) {
        fake_node_start(node);
    } else if (choice < 3) {
        fake_node_kill(node);
    } else if (choice < 5) {
        uint64_t sides = 1 + draw(run, 3);
        EACH_FAKE(each, run) {
            each->side = (int)draw(run, sides);
        }
    } else if (choice == 5) {
        cluster->loss_per_thousand = (unsigned)draw(run, 200);
        cluster->delay_max_ms = (int64_t)draw(run, (uint64_t)cluster->settings.node_timeout_ms / 2);
    } else if (choice == 6) {
        node->frozen_until_ms = cluster->now_ms + (int64_t)draw(run, 3 * (uint64_t)cluster->settings.node_timeout_ms);
    } else if (choice == 7) {
        node->disk_fails = !draw(run, 3);
    } else if (node->bus->myself->primary) {
        failover_request(node->bus, choice == 8 ? FAILOVER_AGREED : FAILOVER_FORCED);
    }
}

static void heal(struct bus_run *run) {
    run->cluster.loss_per_thousand = 0;
    run->cluster.delay_max_ms = 20;
    EACH_FAKE(node, run) {
        node->side = 0;
        node->disk_fails = false;
        node->frozen_until_ms = 0;
        if (!node->bus)
            fake_node_start(node);
    }
    await_agreement(run);
}

static struct fake_node *owner_of(struct bus_run *run, unsigned slot) {
    EACH_FAKE(node, run) {
        if (node->bus && node->bus->owners[slot] == node->bus->myself)
            return node;
    }
    return NULL;
}

static void move_a_slot(struct bus_run *run) {
    unsigned slot = (unsigned)draw(run, WATCHED_SLOTS) * SLOT_STEP;
    struct fake_node *source = owner_of(run, slot), *target = owner_of(run, (unsigned)draw(run, HASH_SLOT_COUNT));
    if (source == target)
        return;
    slot_set_partner(target->bus, slot, view(target, source));
    slot_set_partner(source->bus, slot, view(source, target));
    bus_assign_slot(target->bus, slot, target->bus->myself);
    bus_assign_slot(source->bus, slot, view(source, target));
    await_agreement(run);
    assert_ptr_equal(owner_of(run, slot), target);
}

static void run_seed(uint64_t seed) {
    struct random shape = {seed};
    size_t shards = 3 + random_below(&shape, 3), count = shards * 2 + random_below(&shape, 4);
    int64_t timeout_ms = 1000 + 1000 * (int64_t)random_below(&shape, 3);
    struct bus_run *run = create_run(seed, shards, count, timeout_ms);
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < 14; i++) {
            disturb(run);
            pass(run, (int64_t)draw(run, 2 * (uint64_t)timeout_ms));
        }
        heal(run);
        pass(run, timeout_ms);
        await_agreement(run);
        move_a_slot(run);
    }
    destroy_run(run);
}

static void test_faults_leave_one_owner_for_each_slot(void **state) {
    (void)state;
    const char *runs = getenv("EBB_BUS_RUNS");
    uint64_t first = engine_seed(1), count = runs ? strtoull(runs, NULL, 10) : USUAL_RUNS;
    for (uint64_t seed = first; seed < first + count; seed++)
        run_seed(seed);
}

static bool is_served_by(struct bus_run *run, const struct fake_node *heir) {
    bool is_served = true;
    EACH_FAKE(node, run) {
        is_served &= !node->bus || node->side || (node->bus->is_ok && node->bus->owners[0] == view(node, heir));
    }
    return is_served;
}

static void test_a_lost_primary_is_replaced_in_time_and_stops_first(void **state) {
    (void)state;
    for (uint64_t seed = 1; seed <= 12; seed++) {
        int64_t timeout_ms = seed % 3 ? 15000 : 2000;
        struct bus_run *run = create_run(seed, 3, 6, timeout_ms);
        struct fake_node *old = &run->cluster.nodes[0], *heir = &run->cluster.nodes[3];
        pass(run, (int64_t)draw(run, (uint64_t)timeout_ms));
        int64_t lost_ms = run->cluster.now_ms;
        if (seed % 4)
            old->side = 1;
        else
            fake_node_kill(old);
        for (; !is_served_by(run, heir); step(run)) {
            assert_in_range(run->cluster.now_ms - lost_ms, 0, timeout_ms + 2000);
            assert_false(old->bus && old->bus->is_ok && node_is_primary(heir->bus->myself));
        }
        heal(run);
        assert_ptr_equal(old->bus->myself->primary, view(old, heir));
        destroy_run(run);
    }
}

static void test_a_stall_below_the_timeout_causes_no_failover(void **state) {
    (void)state;
    struct bus_run *run = create_run(1, 3, 6, 5000);
    for (int i = 0; i < 10; i++) {
        run->cluster.nodes[0].frozen_until_ms = run->cluster.now_ms + 4700;
        pass(run, 8000 + (int64_t)draw(run, 3000));
        assert_ptr_equal(owner_of(run, 0), &run->cluster.nodes[0]);
    }
    destroy_run(run);
}

static void test_a_spare_replica_moves_to_an_orphan(void **state) {
    (void)state;
    struct bus_run *run = create_run(1, 3, 7, 1000);
    struct fake_node *nodes = run->cluster.nodes;
    fake_node_kill(&nodes[4]);
    pass(run, 12000);
    assert_int_equal(node_count_sound_replicas(nodes[2].bus, view(&nodes[2], &nodes[1])), 1);
    assert_int_equal(node_count_sound_replicas(nodes[2].bus, view(&nodes[2], &nodes[0])), 1);
    destroy_run(run);
}

static void test_forgetting_spreads(void **state) {
    (void)state;
    struct bus_run *run = create_run(1, 3, 6, 1000);
    struct fake_node *nodes = run->cluster.nodes;
    bus_forget(nodes[0].bus, view(&nodes[0], &nodes[5]));
    pass(run, 10000);
    for (size_t i = 0; i < 5; i++)
        assert_null(view(&nodes[i], &nodes[5]));
    destroy_run(run);
}

static void test_slots_are_those_of_the_specification(void **state) {
    (void)state;
    assert_int_equal(hash_slot_of(SLICE("123456789")), 0x31c3);
    assert_int_equal(hash_slot_of(SLICE("foo{bar}{zap}")), hash_slot_of(SLICE("bar")));
    assert_int_equal(hash_slot_of(SLICE("foo{{bar}}zap")), hash_slot_of(SLICE("{bar")));
    assert_int_equal(hash_slot_tag(SLICE("foo{}{bar}")).length, 10);
    for (unsigned slot = 0; slot < HASH_SLOT_COUNT; slot++)
        assert_int_equal(hash_slot_of(hash_slot_find_tag((char[HASH_SLOT_TAG_SIZE]){0}, slot, slot * UINT64_C(7919))),
                         slot);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_slots_are_those_of_the_specification),
        cmocka_unit_test(test_a_lost_primary_is_replaced_in_time_and_stops_first),
        cmocka_unit_test(test_a_stall_below_the_timeout_causes_no_failover),
        cmocka_unit_test(test_a_spare_replica_moves_to_an_orphan),
        cmocka_unit_test(test_forgetting_spreads),
        cmocka_unit_test(test_faults_leave_one_owner_for_each_slot),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
