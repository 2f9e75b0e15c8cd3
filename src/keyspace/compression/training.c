/*
 * A dictionary is the stretches of the samples whose 8-byte sequences occur most often, followed by zstd's own tuning
 * of its entropy tables. The samples are cut into as many parts as the dictionary has stretches, and each part gives
 * its best one. A sequence counts only for the first stretch that has it. This is the COVER method (Liao, Petri, Moffat
 * and Wirth, 2016). zstd's stable call for it takes about 10 MB of tables, which a small cache cannot spare.
 */
#include "keyspace/compression/training.h"

#include <stdlib.h>
#include <zdict.h>

#include "base/check.h"
#include "keyspace/compression/codec.h"

enum {
    TEST_SHARE = 8,
    SAMPLE_BYTES_PER_DICTIONARY_BYTE = 6,
    SEQUENCE_BYTES = 8,
    STRETCH_BYTES = 256,
    COUNTER_BITS = 17,
    TABLES_BYTES = 256, /* what zstd adds, about */
};

struct sequence_counts {
    uint16_t in_samples[1 << COUNTER_BITS];
    uint8_t in_stretch[1 << COUNTER_BITS];
};

struct training *training_create(struct memory *memory, size_t capacity_bytes) {
    struct training *training = memory_allocate(memory, MEMORY_FIXED, sizeof *training + capacity_bytes);
    training->capacity_bytes = capacity_bytes;
    training->sample_bytes = training->sample_count = training->rival_bytes = training->test_bytes = 0;
    training->test_compressed_bytes = training->dictionary_bytes = 0;
    return training;
}

bool training_is_full(const struct training *training) {
    return training->sample_count == TRAINING_SAMPLES_MAX ||
           training->sample_bytes + TRAINING_SAMPLE_MAX_BYTES > training->capacity_bytes;
}

static bool is_for_test(size_t index) {
    return index % TEST_SHARE == 0;
}

/* Samples to learn from grow up from the start, and those to test with down from the end. */
void training_add(struct training *training, struct slice sample, size_t rival_bytes) {
    CHECK(!training_is_full(training) && sample.length <= TRAINING_SAMPLE_MAX_BYTES);
    size_t offset = training->sample_bytes - training->test_bytes;
    if (is_for_test(training->sample_count)) {
        training->rival_bytes += rival_bytes;
        training->test_bytes += sample.length;
        offset = training->capacity_bytes - training->test_bytes;
    }
    memcpy(training->samples + offset, sample.data, sample.length);
    training->sample_sizes[training->sample_count++] = sample.length;
    training->sample_bytes += sample.length;
}

static size_t counter_at(const char *at) {
    uint64_t sequence;
    memcpy(&sequence, at, sizeof sequence);
    return sequence * UINT64_C(0x9e3779b97f4a7c15) >> (64 - COUNTER_BITS);
}

/* Slides a stretch over the part. A sequence that it has twice counts once. */
static const char *best_stretch(struct sequence_counts *counts, struct slice part) {
    const size_t width = STRETCH_BYTES - SEQUENCE_BYTES + 1, end = part.length - SEQUENCE_BYTES + 1;
    size_t score = 0, best_score = 0, best = 0;
    for (size_t i = 0; i < end + width; i++) {
        if (i >= width) {
            size_t leaving = counter_at(part.data + i - width);
            score -= --counts->in_stretch[leaving] ? 0 : counts->in_samples[leaving];
        }
        if (i >= end)
            continue;
        size_t entering = counter_at(part.data + i);
        score += counts->in_stretch[entering]++ ? 0 : counts->in_samples[entering];
        if (i + 1 >= width && score > best_score) {
            best_score = score;
            best = i + 1 - width;
        }
    }
    for (size_t i = 0; i < width; i++)
        counts->in_samples[counter_at(part.data + best + i)] = 0;
    return part.data + best;
}

/* Fills `content` from its end, where matches are cheapest, since the first stretches are the most common. */
static bool choose_content(struct slice samples, char *content, size_t stretches) {
    struct sequence_counts *counts = calloc(1, sizeof *counts);
    if (!counts)
        return false;
    for (size_t i = 0; i + SEQUENCE_BYTES <= samples.length; i++) {
        uint16_t *count = &counts->in_samples[counter_at(samples.data + i)];
        *count += *count < UINT16_MAX;
    }
    size_t part_bytes = samples.length / stretches;
    for (size_t i = 0; i < stretches; i++) {
        const char *stretch = best_stretch(counts, (struct slice){samples.data + i * part_bytes, part_bytes});
        memcpy(content + (stretches - 1 - i) * STRETCH_BYTES, stretch, STRETCH_BYTES);
    }
    free(counts);
    return true;
}

static void test(struct training *training, const size_t *sizes, size_t count) {
    struct codec *codec = codec_create();
    ZSTD_CCtx *encoder =
        codec_create_encoder((struct slice){training->dictionary, training->dictionary_bytes}, CODEC_NORMAL);
    const char *at = training->samples + training->capacity_bytes;
    for (size_t i = 0; i < count; i++) {
        at -= sizes[i];
        size_t size = codec_compress(codec, encoder, (struct slice){at, sizes[i]}).length;
        training->test_compressed_bytes += size ? size : sizes[i];
    }
    ZSTD_freeCCtx(encoder);
    codec_destroy(codec);
}

void training_run(struct training *training) {
    size_t test_sizes[TRAINING_SAMPLES_MAX / TEST_SHARE], *sizes = training->sample_sizes, tests = 0, count = 0;
    for (size_t i = 0; i < training->sample_count; i++) {
        if (is_for_test(i))
            test_sizes[tests++] = sizes[i];
        else
            sizes[count++] = sizes[i];
    }
    struct slice samples = {training->samples, training->sample_bytes - training->test_bytes};
    size_t stretches =
        MIN(samples.length / SAMPLE_BYTES_PER_DICTIONARY_BYTE, sizeof training->dictionary - TABLES_BYTES) /
        STRETCH_BYTES;
    char *content = training->dictionary + TABLES_BYTES;
    if (!stretches || !choose_content(samples, content, stretches))
        return;
    size_t size =
        ZDICT_finalizeDictionary(training->dictionary, sizeof training->dictionary, content, stretches * STRETCH_BYTES,
                                 samples.data, sizes, (unsigned)count, (ZDICT_params_t){.compressionLevel = 3});
    if (ZDICT_isError(size))
        return;
    training->dictionary_bytes = size;
    test(training, test_sizes, tests);
}
