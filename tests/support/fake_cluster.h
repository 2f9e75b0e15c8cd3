/* Nodes that run the real bus on a fake clock, disk and network. */
#pragma once

#include "cluster/bus/bus.h"

enum {
    FAKE_NODES_MAX = 16,
    FAKE_STEP_MS = 10
};

struct fake_node {
    struct bus_host host;
    struct fake_cluster *cluster;
    struct bus *bus; /* NULL while it is down */
    struct text disk;
    bool disk_fails;
    int side; /* nodes on different sides of a partition do not hear each other */
    int64_t next_tick_ms, frozen_until_ms, clock_skew_ms;
    uint64_t voted_epoch; /* the last in which a vote of its left, in any life */
};

struct fake_cluster {
    struct memory *memory;
    struct random random;
    struct bus_settings settings;
    int64_t now_ms, delay_max_ms;
    unsigned loss_per_thousand; /* of messages; a tenth as many break their connection */
    struct chain ends;
    size_t count;
    struct fake_node nodes[FAKE_NODES_MAX];
};

/* The nodes are up, and know nothing of each other. */
void fake_cluster_open(struct fake_cluster *cluster, size_t count, int64_t node_timeout_ms, uint64_t seed);
void fake_cluster_close(struct fake_cluster *cluster);
/* One step of the clock. Fails the test if a node votes twice in an epoch, or before the vote is on its disk. */
void fake_cluster_step(struct fake_cluster *cluster);
/* From what is on its disk. */
void fake_node_start(struct fake_node *node);
void fake_node_kill(struct fake_node *node);
struct node_address fake_node_address(const struct fake_node *node);
