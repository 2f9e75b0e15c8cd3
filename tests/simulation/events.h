/* All that happens beside the client's commands: time, upkeep, an operator's changes, and faults. */
#pragma once

#include "simulation.h"

struct events;

/* Each kind of event gets a random rate, which may be nothing. */
struct events *events_create(struct simulation *simulation);
void events_destroy(struct events *events);
/* Lets each kind happen whose turn has come. */
void events_run(struct events *events);
/* Compares everything that can be, byte for byte and page for page. */
void events_audit(struct simulation *simulation);
