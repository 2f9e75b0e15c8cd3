#include "replication/troubles.h"

#include <inttypes.h>

#include "audit/wording.h"
#include "replication/history.h"
#include "replication/link.h"
#include "replication/replicas.h"

const char *replication_why_not_ready(struct service *service) {
    const struct replication *replication = CONTAINER_OF(service, struct replication, service);
    enum link_stage stage = link_stage(replication->link);
    if (!replication->instance->is_replica || stage == LINK_UP)
        return NULL;
    if (stage == LINK_STOPPED)
        return "replication stopped";
    if (!replication->settings.serves_stale || link_has_lost_data(replication->link))
        return "primary down";
    return history_is_open(replication) ? NULL : "not synced";
}

/* The cause as INFO gives it, or nothing. */
static void say_cause(const struct link *link, struct finding *finding) {
    struct text report = {0};
    link_report(link, &report);
    for (struct slice rest = text_slice(&report); rest.length;) {
        struct slice line = slice_cut(&rest, '\n');
        if (slice_equal(slice_cut(&line, ':'), SLICE("master_link_error")))
            finding_say(finding, "The cause: %s.", wording_name(slice_cut(&line, '\r')).text);
    }
    text_free(&report);
}

static void check_link(const struct replication *replication, struct finding_list *findings) {
    const struct endpoint *primary = &replication->settings.primary;
    enum link_stage stage = link_stage(replication->link);
    struct text address = {0};
    text_printf(&address, "%s:%" PRId64, primary->host, primary->port);
    struct finding finding;
    if (stage == LINK_STOPPED)
        finding = finding_make(SEVERITY_CRITICAL, "replication-stopped",
                               "Replication from %s has stopped, so the data here is out of date. Mend the cause, and "
                               "give REPLICAOF again.",
                               address.data);
    else if (stage >= LINK_AWAITS_IMAGE)
        finding = finding_make(SEVERITY_CRITICAL, "replica-link-down",
                               "A full sync from %s is under way. Until it ends, this replica gets no changes.",
                               address.data);
    else
        finding = finding_make(SEVERITY_CRITICAL, "replica-link-down",
                               "The link to the primary, %s, is down. This replica gets no changes, and keeps trying.",
                               address.data);
    say_cause(replication->link, &finding);
    finding_add(findings, &finding);
    text_free(&address);
}

void replication_add_findings(struct service *service, struct finding_list *findings) {
    const struct replication *replication = CONTAINER_OF(service, struct replication, service);
    const struct replication_settings *settings = &replication->settings;
    if (replication->instance->is_replica) {
        if (link_stage(replication->link) != LINK_UP)
            check_link(replication, findings);
    } else if (settings->max_lag_s && replicas_count_good(replication->replicas) < settings->min_replicas) {
        struct finding finding = finding_make(
            SEVERITY_CRITICAL, "too-few-replicas",
            "Writes are being refused (NOREPLICAS): min-replicas-to-write is %s, and fewer replicas are in step.",
            wording_count((uint64_t)settings->min_replicas).text);
        finding_add(findings, &finding);
    }
}
