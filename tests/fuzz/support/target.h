/* What a fuzz target defines. It reports a finding by crashing, as CHECK does. */
#pragma once

#include <stdint.h>

#include "base/text.h"

/* Returns 0. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
/* Optional. Changes the input in place and returns its new size. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most_bytes, unsigned seed);
/* libFuzzer's own mutations. Weak, as a replay has none and needs none. */
__attribute__((weak)) size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most_bytes);

static inline struct slice target_input(const uint8_t *data, size_t size) {
    return (struct slice){size ? (const char *)data : "", size};
}
