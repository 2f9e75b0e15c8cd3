/* The decimal digits of a double, by Loitsch's Grisu2 as in Redis: they read back the same, and are nearly always the
   fewest that do. */
#pragma once

#include <stdint.h>

/* digits * 10^exponent */
struct decimal {
    uint64_t digits;
    int exponent;
};

/* For a finite value above 0. */
struct decimal decimal_of(double value);
