/* What the CLUSTER commands have in common. Those that fail have replied. */
#pragma once

#include "cluster/state.h"

struct cluster_node *answers_find_node(struct call *call, struct slice id);
/* Saves the change and acts on it. False when it cannot be saved. */
bool answers_settle(struct call *call);
/* The same, and then replies OK. */
void answers_confirm(struct call *call);
