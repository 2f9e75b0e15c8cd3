/* What more or less memory would do to the hit ratio, from shadow caches that run beside the real one. */
#pragma once

#include "keyspace/keyspace.h"

enum {
    CAPACITY_POINTS = 5, /* each at twice the limit of the one before */
    CAPACITY_PRESENT_POINT = 2
};

struct capacity_curve {
    /* Since the limit or the policy was set or the statistics were reset. Older reads fade. */
    uint64_t reads, sampled_reads;
    double sampled_share; /* of all keys */
    bool is_warming;      /* it rests on too few reads to act on */
    struct capacity_point {
        size_t limit_bytes;
        double hit_ratio; /* from 0 to 1; measured at the present limit, and expected at the others */
    } points[CAPACITY_POINTS];
};

enum capacity_status {
    CAPACITY_KNOWN,
    CAPACITY_SWITCHED_OFF,
    CAPACITY_NO_LIMIT,
    CAPACITY_NO_READS
};

/* Fills the curve only when it is known. Takes constant time. */
enum capacity_status capacity_curve(const struct keyspace *keyspace, struct capacity_curve *curve);
/* The same for about the last minute, or longer where that had few reads. */
enum capacity_status capacity_recent_curve(const struct keyspace *keyspace, struct capacity_curve *curve);
