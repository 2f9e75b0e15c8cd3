#include "base/hashing.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t hashing_of(struct slice bytes, uint64_t seed) {
    return XXH3_64bits_withSeed(bytes.data, bytes.length, seed);
}
