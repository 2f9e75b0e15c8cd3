/* The servers that one address stands for: itself, or all the nodes of its cluster. */
#pragma once

#include "tool/remote.h"

struct node {
    struct server_address endpoint; /* only `host` is its own */
    struct remote remote;
    struct text place; /* as "10.0.0.5:6379" */
    struct text info;  /* INFO ALL as of connecting; empty where that is not allowed */
    bool holds_keys;   /* false for a replica in a cluster, and for a primary without slots */
};

struct nodes {
    struct node *items; /* the one that was named comes first */
    size_t count;
    bool is_cluster;         /* all of one, which --this-node prevents */
    struct text unreachable; /* the places of the nodes without keys that did not answer */
};

/* Connects to each. On a terminal it asks for a password that turns out to be needed. Call nodes_close whatever it
   returns. */
bool nodes_open(struct nodes *nodes, struct server_address *endpoint);
void nodes_close(struct nodes *nodes);
/* As remote_is_ok and remote_status, for all of them. */
bool nodes_are_ok(const struct nodes *nodes);
int nodes_status(const struct nodes *nodes, const struct subcommand *subcommand);
/* As "Ebb 0.2.0 at 127.0.0.1:6379". */
void nodes_describe(const struct nodes *nodes, struct text *to);

#define NODES_EACH(node, nodes) \
    for (struct node *node = (nodes)->items; (node) < (nodes)->items + (nodes)->count; (node)++)
