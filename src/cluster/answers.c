#include "cluster/answers.h"

#include "cluster/bus/bus.h"
#include "cluster/bus/nodes.h"
#include "cluster/duties.h"

struct cluster_node *answers_find_node(struct call *call, struct slice id) {
    struct cluster_node *node = node_find(((struct cluster *)call->module)->bus, id);
    if (!node)
        call_error(call, "ERR Unknown node %.*s", CALL_SHOWN(id));
    return node;
}

bool answers_settle(struct call *call) {
    struct cluster *cluster = call->module;
    if (!bus_settle(cluster->bus))
        call_error(call, "ERR error saving the cluster node config: see the log");
    duties_apply(cluster);
    return !call->failed;
}

void answers_confirm(struct call *call) {
    if (answers_settle(call))
        reply_ok(call->out);
}
