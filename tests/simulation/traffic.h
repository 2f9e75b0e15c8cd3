/* The client: sends random commands, and has each judged against the model as soon as it has run. */
#pragma once

#include "simulation.h"

struct traffic *traffic_create(struct simulation *simulation);
void traffic_destroy(struct traffic *traffic);
/* One command, or a transaction of a few. */
void traffic_send(struct traffic *traffic);
void traffic_select(struct traffic *traffic, uint16_t db);
/* Asks a replica that has caught up something, and judges its answer. */
void traffic_read_from(struct traffic *traffic, struct node *replica);
