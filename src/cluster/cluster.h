/* Cluster mode: the server as one node of a Redis Cluster. MIGRATE is here too, and works without it. */
#pragma once

#include "runtime/instance.h"

struct cluster;
struct persistence;
struct replication;

/* Before persistence, as nodes.conf decides how keys are indexed, and whether they are loaded as a replica's. */
struct cluster *cluster_install(struct instance *instance);
/* After replication. Its service compares the data that was loaded with the node's slots. */
void cluster_attach(struct cluster *cluster, struct persistence *persistence, struct replication *replication);
