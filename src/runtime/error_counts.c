#include "runtime/error_counts.h"

#include <ctype.h>

#include "memory/buffer.h"

/* Scripts can invent codes. One that is odd, too long or too many counts as ERR. */
enum {
    CODE_MAX_BYTES = 32,
    CODES_MAX = 128
};

struct code_count {
    char code[CODE_MAX_BYTES + 1];
    uint64_t count;
};

struct error_counts {
    struct buffer codes; /* of struct code_count */
};

static struct code_count *codes_of(const struct error_counts *counts, size_t *count) {
    *count = counts->codes.length / sizeof(struct code_count);
    return (struct code_count *)(void *)counts->codes.data;
}

static struct slice code_of(struct slice message) {
    size_t length = 0;
    while (length < message.length && (isalnum((unsigned char)message.data[length]) || message.data[length] == '_'))
        length++;
    bool is_code = length && length <= CODE_MAX_BYTES && length < message.length && message.data[length] == ' ';
    return is_code ? (struct slice){message.data, length} : SLICE("ERR");
}

static struct code_count *find(const struct error_counts *counts, struct slice code) {
    size_t count;
    struct code_count *codes = codes_of(counts, &count);
    for (size_t i = 0; i < count; i++) {
        if (slice_equal(slice_of(codes[i].code), code))
            return &codes[i];
    }
    return NULL;
}

void error_counts_note(struct error_counts *counts, struct slice message) {
    struct slice code = code_of(message);
    if (counts->codes.length >= CODES_MAX * sizeof(struct code_count) && !find(counts, code))
        code = SLICE("ERR");
    struct code_count *entry = find(counts, code);
    if (!entry) {
        entry = memset(buffer_extend(&counts->codes, sizeof *entry), 0, sizeof *entry);
        memcpy(entry->code, code.data, code.length);
    }
    entry->count++;
}

static void write_lines(void *owner, struct text *to) {
    size_t count;
    const struct code_count *codes = codes_of(owner, &count);
    for (size_t i = 0; i < count; i++)
        text_printf(to, "errorstat_%s:count=%llu\r\n", codes[i].code, (unsigned long long)codes[i].count);
}

static void reset(void *owner) {
    struct error_counts *counts = owner;
    buffer_free(&counts->codes);
}

static double read_oom_count(void *owner) {
    const struct code_count *entry = find(owner, SLICE("OOM"));
    return entry ? (double)entry->count : 0;
}

static const struct metric_row metric_rows[] = {
    {"stats", "oom_error_replies", METRIC_COUNTER, .read = read_oom_count,
     .help = "Commands refused for lack of memory."},
    {"errorstats", "errorstat", METRIC_LINES, .write = write_lines, .reset = reset, .help = "Error replies, by code."},
};

struct error_counts *error_counts_create(struct memory *memory, struct metrics *metrics) {
    struct error_counts *counts = memory_allocate_zeroed(memory, sizeof *counts);
    counts->codes.memory = memory;
    metrics_declare(metrics, metric_rows, COUNT_OF(metric_rows), counts);
    return counts;
}

void error_counts_destroy(struct error_counts *counts) {
    reset(counts);
    memory_free(counts->codes.memory, counts);
}
