/* Error replies by their code, for INFO errorstats. */
#pragma once

#include "base/metric.h"
#include "memory/memory.h"

struct error_counts *error_counts_create(struct memory *memory, struct metrics *metrics);
void error_counts_destroy(struct error_counts *counts);
/* The message starts with its code. */
void error_counts_note(struct error_counts *counts, struct slice message);
