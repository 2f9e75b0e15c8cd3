#include "tool/node_findings.h"

#include "audit/wording.h"
#include "tool/queries.h"
#include "tool/rule_list.h"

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
    NODES_EACH (node, nodes)
        check_node(node, findings);
    if (nodes->is_cluster)
        check_rules(nodes, findings);
    if (nodes->unreachable.length) {
        struct finding finding = finding_make(SEVERITY_WARNING, "node-unreachable",
                                              "These nodes could not be reached: %s.", nodes->unreachable.data);
        finding_add(findings, &finding);
    }
}
