/* The keyed hash of keys and members. */
#pragma once

#include <stdint.h>

#include "base/slice.h"

uint64_t hashing_of(struct slice bytes, uint64_t seed);
