#include "base/random.h"

#include <unistd.h>

#include "base/check.h"

uint64_t random_seed(void) {
    uint64_t seed;
    CHECK(getentropy(&seed, sizeof seed) == 0);
    return seed;
}
