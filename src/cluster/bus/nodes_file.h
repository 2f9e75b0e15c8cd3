/* The text of CLUSTER NODES, and of nodes.conf, which Redis, Valkey and Ebb can each read from the others. */
#pragma once

#include "cluster/bus/state.h"

enum node_line_form {
    NODE_LINE_PLAIN,
    NODE_LINE_TLS, /* for a client that is to use the TLS ports */
    NODE_LINE_FILE
};

/* Without a line break. */
void nodes_file_describe(const struct bus *bus, struct cluster_node *node, enum node_line_form form, struct text *to);
/* Into a bus that has no nodes. A file without any leaves it so. */
bool nodes_file_parse(struct bus *bus, struct slice contents, struct text *error);
/* Saves if the need is at least this. False while that fails. */
bool nodes_file_save(struct bus *bus, enum save_need need);

/* The port for clients of one kind, or else the one that it has. */
static inline unsigned node_client_port(const struct cluster_node *node, bool tls) {
    return (tls && node->address.tls_port) || !node->address.tcp_port ? node->address.tls_port : node->address.tcp_port;
}
