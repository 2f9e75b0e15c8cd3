/* The making of one dictionary: samples go in on the engine's thread, and training_run may then run on any other. */
#pragma once

#include "base/slice.h"
#include "memory/memory.h"

enum {
    TRAINING_SAMPLES_MAX = 4096,
    TRAINING_SAMPLE_MAX_BYTES = 4096,
    TRAINING_DICTIONARY_MAX_BYTES = 64 * 1024,
};

struct training {
    size_t capacity_bytes, sample_bytes, sample_count;
    size_t sample_sizes[TRAINING_SAMPLES_MAX];
    /* Every eighth sample is kept out of training, to compare the new dictionary with the present one. */
    size_t rival_bytes; /* what those samples take with the present one */
    size_t test_bytes, test_compressed_bytes;
    size_t dictionary_bytes; /* 0 if none could be made */
    char dictionary[TRAINING_DICTIONARY_MAX_BYTES];
    char samples[];
};

struct training *training_create(struct memory *memory, size_t capacity_bytes);
/* Takes up to TRAINING_SAMPLE_MAX_BYTES, which the present dictionary compresses to `rival_bytes`. Not when full. */
void training_add(struct training *training, struct slice sample, size_t rival_bytes);
bool training_is_full(const struct training *training);
/* Takes some tens of milliseconds. Touches nothing but `training` and the C heap. */
void training_run(struct training *training);
