/* A short run about single-flight and refresh-ahead: clients on real sockets read, write and leave, against a model. */
#pragma once

#include <stdint.h>

void stampede_run(uint64_t seed, uint64_t *tallies);
