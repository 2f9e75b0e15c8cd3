#include "runtime/error_counts.h"

#include <ctype.h>

#include "memory/buffer.h"

/* Scripts can invent codes. One that is odd, too long or too many counts as ERR. */
enum {
    CODE_MAX_BYTES = 32,
    CODES_MAX = 128,
    UNKNOWN_NAMES_MAX = 32
};

struct code_count {
    char code[CODE_MAX_BYTES + 1];
    uint64_t count;
};

struct error_counts {
    struct buffer codes; /* of struct code_count */
    size_t unknown_count;
    struct unknown_command unknown[UNKNOWN_NAMES_MAX + 1];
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

double error_counts_read(const struct error_counts *counts, struct slice code) {
    const struct code_count *entry = find(counts, code);
    return entry ? (double)entry->count : 0;
}

/* No digits: a word that has them is more likely a key, a value or a password that was sent by mistake. */
static bool append_name(char name[UNKNOWN_NAME_BYTES + 1], struct slice word) {
    size_t length = strlen(name);
    if (!word.length || length + 1 + word.length > UNKNOWN_NAME_BYTES)
        return false;
    if (length)
        name[length++] = '|';
    for (const char *at = word.data; at < word.data + word.length; at++) {
        if (!isalpha((unsigned char)*at) && *at != '.' && *at != '_' && *at != '-')
            return false;
        name[length++] = (char)tolower((unsigned char)*at);
    }
    return true;
}

static struct unknown_command *find_unknown(struct error_counts *counts, const char *name) {
    struct unknown_command *entry = counts->unknown;
    while (entry < counts->unknown + counts->unknown_count && strcmp(entry->name, name) != 0)
        entry++;
    return entry;
}

void error_counts_note_unknown(struct error_counts *counts, struct slice command, struct slice subcommand) {
    struct unknown_command named = {0};
    bool has_name = append_name(named.name, command) && (!subcommand.length || append_name(named.name, subcommand));
    struct unknown_command *end = counts->unknown + counts->unknown_count, *entry = find_unknown(counts, named.name);
    if (!has_name || (entry == end && counts->unknown_count >= UNKNOWN_NAMES_MAX)) {
        named = (struct unknown_command){.name = "other"};
        entry = find_unknown(counts, named.name);
    }
    if (entry == end)
        counts->unknown[counts->unknown_count++] = named;
    named.calls = entry->calls + 1;
    for (; entry > counts->unknown && entry[-1].calls < named.calls; entry--)
        *entry = entry[-1];
    *entry = named;
}

const struct unknown_command *error_counts_unknown_at(const struct error_counts *counts, size_t index) {
    return index < counts->unknown_count ? &counts->unknown[index] : NULL;
}

static void write_unknown(void *owner, struct text *to) {
    const struct unknown_command *entry;
    for (size_t i = 0; (entry = error_counts_unknown_at(owner, i)); i++)
        text_printf(to, "unknowncmd_%s:%llu\r\n", entry->name, (unsigned long long)entry->calls);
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
    counts->unknown_count = 0;
}

static double read_oom_count(void *owner) {
    return error_counts_read(owner, SLICE("OOM"));
}

static const struct metric_row metric_rows[] = {
    {"stats", "oom_error_replies", METRIC_COUNTER, .read = read_oom_count,
     .help = "Commands refused for lack of memory."},
    {"errorstats", "errorstat", METRIC_LINES, .write = write_lines, .reset = reset, .help = "Error replies, by code."},
    {"unknowncommands", "unknowncmd", METRIC_LINES, .write = write_unknown,
     .help = "Commands that the server does not have, by name."},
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
