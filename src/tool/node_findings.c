#include "tool/node_findings.h"

#include "audit/wording.h"
#include "base/readable.h"
#include "tool/queries.h"
#include "tool/rule_list.h"

static bool is_listed(const struct finding_list *findings, const struct finding *finding) {
    for (const struct finding *other = findings->items; other < findings->items + findings->count; other++) {
        if (strcmp(other->id, finding->id) == 0 && audit_prefix_equal(&other->prefix, &finding->prefix))
            return true;
    }
    return false;
}

/* Returns whether the node could tell. A trouble that is not critical is listed once, for the first node that has it.
 */
static bool ask_node(struct node *node, bool is_cluster, struct finding_list *findings) {
    if (!info_is_ebb(&node->info))
        return false;
    remote_send(&node->remote, "EBB FINDINGS");
    const redisReply *reply = remote_read(&node->remote);
    for (size_t i = 0; reply && i < reply->elements; i++) {
        struct slice message = remote_slice(reply_field(reply->element[i], "message"));
        enum severity severity = wording_severity_named(remote_slice(reply_field(reply->element[i], "severity")));
        if (severity == SEVERITY_COUNT || !readable_is_whole(message))
            continue;
        struct finding finding =
            finding_make(severity, wording_name(remote_slice(reply_field(reply->element[i], "id"))).text, "On %s: %.*s",
                         node->place.data, (int)message.length, message.data);
        finding_set_prefix(&finding, remote_slice(reply_field(reply->element[i], "prefix")));
        if (is_cluster)
            finding_say(&finding, "For advice, audit that node with --this-node.");
        if (severity == SEVERITY_CRITICAL || !is_listed(findings, &finding))
            finding_add(findings, &finding);
    }
    return reply && reply->type == REDIS_REPLY_ARRAY;
}

static void check_node(const struct node *node, struct finding_list *findings) {
    const struct text *info = &node->info;
    if (slice_is(info_field(info, "master_link_status"), "down")) {
        struct finding finding = finding_make(SEVERITY_CRITICAL, "replica-link-down",
                                              "The replica %s has no link to its primary.", node->place.data);
        finding_add(findings, &finding);
    }
    if (slice_is(info_field(info, "rdb_last_bgsave_status"), "err") ||
        slice_is(info_field(info, "aof_last_write_status"), "err")) {
        struct finding finding =
            finding_make(SEVERITY_CRITICAL, "cannot-persist",
                         "%s cannot write its data to disk, and may be refusing writes (MISCONF).", node->place.data);
        finding_add(findings, &finding);
    }
}

/* Each node is compared with the first that is Ebb. */
static void check_rules(struct nodes *nodes, struct finding_list *findings) {
    struct rule_list model = {0}, rules = {0};
    const struct node *model_node = NULL;
    struct finding finding = {0};
    size_t differing = 0;
    NODES_EACH (node, nodes) {
        if (!info_is_ebb(&node->info))
            continue;
        rule_list_fetch(model_node ? &rules : &model, node, false);
        const struct listed_rule *odd = model_node ? rule_list_difference(&model, &rules) : NULL;
        model_node = model_node ? model_node : node;
        if (!odd || differing++)
            continue;
        finding = finding_make(SEVERITY_WARNING, "rules-differ",
                               "The rules of %s differ from those of %s, first for the prefix \"%s\". A key is then "
                               "treated by the node that holds it, and otherwise after a failover.",
                               node->place.data, model_node->place.data, wording_name(odd->rule.prefix.bytes).text);
        finding_set_prefix(&finding, odd->rule.prefix.bytes);
        finding_advise_tool(&finding, STEP_READS, AUDIT_NO_DATABASE, "call",
                            (struct slice[]){SLICE("--all-nodes"), SLICE("CONFIG"), SLICE("GET"), SLICE("rule")}, 4);
    }
    if (differing > 1)
        finding_say(&finding, "So do those of %s.", wording_counted(differing - 1, "more node").text);
    if (differing)
        finding_add(findings, &finding);
    rule_list_free(&model);
    rule_list_free(&rules);
}

void node_findings_add(struct nodes *nodes, struct finding_list *findings) {
    NODES_EACH (node, nodes) {
        if (!ask_node(node, nodes->is_cluster, findings))
            check_node(node, findings);
    }
    if (nodes->is_cluster)
        check_rules(nodes, findings);
    if (nodes->unreachable.length) {
        struct finding finding = finding_make(SEVERITY_WARNING, "node-unreachable",
                                              "These nodes could not be reached: %s.", nodes->unreachable.data);
        finding_add(findings, &finding);
    }
}
