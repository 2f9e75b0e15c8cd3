/* Moves the machine's clocks, and checks that the primary's time is what docs/expiry.md says. */
#pragma once

#include "simulation.h"

void clocks_advance(struct simulation *simulation, int64_t elapsed_ms);
/* Steps the wall clock alone, by 50 ms or more. */
void clocks_step(struct simulation *simulation, int64_t step_ms);
