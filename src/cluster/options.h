/* The options and metrics of cluster mode. */
#pragma once

#include "cluster/state.h"

void cluster_options_declare(struct cluster *cluster);
/* Whether the names that are to be announced can be. */
bool cluster_options_check(const struct cluster *cluster, struct text *error);
