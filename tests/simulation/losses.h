/* Hears of each key and field that expires or is evicted, fails unless that is allowed, and tells the model. */
#pragma once

#include "simulation.h"

struct losses *losses_create(struct simulation *simulation);
void losses_destroy(struct losses *losses);
/* What goes after a command has changed something has to wait for the model to make that change. Call this then, and
   before a command. */
void losses_catch_up(struct losses *losses);
