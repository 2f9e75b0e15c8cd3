#include "audit/advice.h"

#include <inttypes.h>

#include "base/readable.h"

enum {
    /* Redis forks to save, and counts neither fragmentation nor all of its buffers. */
    REDIS_CONTAINER_PERCENT = 75,
    EBB_CONTAINER_PERCENT = 90,
};

static const double worthwhile_gain = 0.02, negligible_loss = 0.002, share_of_best_gain = 0.8;

static const char *const effects[STEP_EFFECT_COUNT][2] = {
    [STEP_READS] = {"reads", "Only reads"},
    [STEP_COUNTS] = {"counts", "Only counts; add --yes to change the keys"},
    [STEP_CHANGES_SETTINGS] = {"changes-settings", "Changes a setting at once, for all databases"},
    [STEP_CHANGES_DATA] = {"changes-data", "Changes data at once"},
    [STEP_STOPS_SCRIPT] = {"stops-script", "Stops the script, and changes no data"},
};

void advice_append_address(struct text *to, struct slice host_and_port, bool has_tls) {
    const char *colon = memrchr(host_and_port.data, ':', host_and_port.length);
    CHECK(colon);
    struct slice host = {host_and_port.data, (size_t)(colon - host_and_port.data)};
    struct slice port = {colon + 1, host_and_port.length - host.length - 1};
    bool is_socket = slice_equal(port, SLICE("0"));
    if (!is_socket && slice_starts_with(host, SLICE("[")) && host.length > 2)
        host = (struct slice){host.data + 1, host.length - 2};
    text_printf(to, "%s ", is_socket ? "-s" : "-h");
    readable_append_for_shell(to, readable_is_whole(host) ? host : SLICE("?"));
    if (!is_socket)
        text_printf(to, " -p %.*s%s", (int)port.length, port.data, has_tls ? " --tls" : "");
}

void advice_append_line(struct text *to, const struct advice_step *step, const struct advice_target *target) {
    text_printf(to, "%s %s %s", target->program, step->subcommand, target->address);
    if (target->is_cluster ? step->effect == STEP_CHANGES_SETTINGS : target->is_cluster_node && step->sets_rule)
        text_printf(to, " --all-nodes");
    if (step->db >= 0)
        text_printf(to, " -n %" PRId64, step->db);
    else if (step->db == AUDIT_ALL_DATABASES)
        text_printf(to, " --all-databases");
    text_printf(to, "%s%s", step->arguments[0] ? " " : "", step->arguments);
}

const char *advice_effect_name(enum step_effect effect) {
    return effects[effect][0];
}

const char *advice_effect_label(enum step_effect effect) {
    return effects[effect][1];
}

uint64_t advice_safe_limit_bytes(const struct server_facts *server) {
    unsigned percent = server->is_ebb ? EBB_CONTAINER_PERCENT : REDIS_CONTAINER_PERCENT;
    return server->container_bytes ? (uint64_t)((__uint128_t)server->container_bytes * percent / 100) : UINT64_MAX;
}

size_t advice_best_point(const struct capacity_curve *curve, uint64_t safe_limit_bytes) {
    const struct capacity_point *points = curve->points;
    size_t largest = CAPACITY_POINTS - 1, best = 0;
    while (largest > CAPACITY_PRESENT_POINT && points[largest].limit_bytes > safe_limit_bytes)
        largest--;
    double present = points[CAPACITY_PRESENT_POINT].hit_ratio, gain = points[largest].hit_ratio - present;
    double wanted = gain >= worthwhile_gain ? present + share_of_best_gain * gain : present - negligible_loss;
    while (best < largest && points[best].hit_ratio < wanted)
        best++;
    return best;
}
