/*
 * A short run about executions: scripts, transactions, pauses, the limit, a writable replica and a stop in mid-script,
 * on a few keys. The primary is the model here: whatever happens, its replica and its log must agree with it.
 */
#pragma once

#include <stdint.h>

/* Runs in the present directory, which it leaves empty. Adds to `tallies`. */
void executions_run(uint64_t seed, uint64_t round, uint64_t *tallies);
