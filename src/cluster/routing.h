/* The gate that serves a request here, or says where it belongs: MOVED, ASK, CROSSSLOT, TRYAGAIN and CLUSTERDOWN. */
#pragma once

#include "cluster/state.h"

/* Declares ASKING. */
void routing_install(struct cluster *cluster);
void routing_start(struct cluster *cluster);
void routing_forget_client(struct cluster *cluster, struct client *client);
