/* Advice as lines for a shell, and how much memory to advise. */
#pragma once

#include "audit/report.h"

/* How the reader runs the tool and reaches the server. Both are quoted for a shell, and hold no password. */
struct advice_target {
    const char *program;  /* as "ebb" */
    const char *address;  /* as "-h 10.0.0.5 -p 6379" */
    bool is_cluster;      /* settings are then for every node */
    bool is_cluster_node; /* only rules are, as the report knows nothing of the others' memory */
};

/* The tool's options for "host:port", "[::1]:port", or "path:0" of a Unix socket. */
void advice_append_address(struct text *to, struct slice host_and_port, bool has_tls);
void advice_append_line(struct text *to, const struct advice_step *step, const struct advice_target *target);
/* For JSON, and for a person. */
const char *advice_effect_name(enum step_effect effect);
const char *advice_effect_label(enum step_effect effect);

/* The highest maxmemory that leaves the kernel no reason to kill the server. */
uint64_t advice_safe_limit_bytes(const struct server_facts *server);
/* The point of the curve to choose: the least that gains most of what more memory can, if that is worth having; or else
   the least that loses next to nothing. */
size_t advice_best_point(const struct capacity_curve *curve, uint64_t safe_limit_bytes);
