/* A short run in which a worker must hear once of each value that expires, across failovers and restarts. */
#pragma once

#include <stdint.h>

void expiry_streams_run(uint64_t seed, uint64_t *tallies);
