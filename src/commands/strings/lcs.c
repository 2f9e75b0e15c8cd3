/*
 * LCS: the longest common subsequence of two strings, 64 cells of the classic table at a time.
 *
 * Along a row of that table the length rises by 0 or 1, so a row is kept as bits: bit j of row i is clear when
 * b[0..j] has a longer subsequence in common with a[0..i] than b[0..j-1] has. One addition gives the next row.
 */
#include <limits.h>

#include "commands/installers.h"
#include "commands/strings/strings.h"
#include "keyspace/room.h"

struct lcs_options {
    bool length_only, as_ranges, with_lengths;
    int64_t least_match;
};

struct lcs_table {
    struct slice a, b;
    size_t row_words;
    uint64_t *rows; /* one for the empty prefix of `a` and one for each of its bytes, then those of `places` */
};

static size_t row_words(struct slice b) {
    return (b.length + 63) / 64;
}

static size_t table_bytes(struct slice a, struct slice b) {
    return (1 + a.length + MIN(a.length, UCHAR_MAX + 1)) * row_words(b) * sizeof(uint64_t);
}

static uint64_t *row_at(const struct lcs_table *table, size_t index) {
    return table->rows + index * table->row_words;
}

/* For each byte that occurs in `a`, a row that marks where it occurs in `b`. */
static void mark_places(const struct lcs_table *table, uint64_t *places[UCHAR_MAX + 1]) {
    size_t next_row = 1 + table->a.length;
    for (size_t i = 0; i < table->a.length; i++) {
        uint64_t **row = &places[(uint8_t)table->a.data[i]];
        if (!*row)
            *row = memset(row_at(table, next_row++), 0, table->row_words * sizeof(uint64_t));
    }
    for (size_t j = 0; j < table->b.length; j++) {
        uint64_t *row = places[(uint8_t)table->b.data[j]];
        if (row)
            row[j / 64] |= UINT64_C(1) << j % 64;
    }
}

/* Returns the length of the subsequence. */
static size_t fill(const struct lcs_table *table) {
    uint64_t *places[UCHAR_MAX + 1] = {0};
    mark_places(table, places);
    memset(table->rows, 0xff, table->row_words * sizeof(uint64_t));
    size_t length = 0;
    for (size_t i = 0; i < table->a.length; i++) {
        const uint64_t *above = row_at(table, i), *matches = places[(uint8_t)table->a.data[i]];
        uint64_t *row = row_at(table, i + 1), carry = 0;
        for (size_t word = 0; word < table->row_words; word++) {
            __uint128_t sum = (__uint128_t)above[word] + (above[word] & matches[word]) + carry;
            row[word] = (uint64_t)sum | (above[word] & ~matches[word]);
            carry = (uint64_t)(sum >> 64);
        }
        length += carry;
    }
    return length;
}

/* Goes back from the prefixes of lengths `*i` and `*j` to the start of the last run of bytes that they share, and
   returns its length, or 0 when there is none. Ties are broken as Redis breaks them. */
static size_t previous_match(const struct lcs_table *table, size_t *i, size_t *j) {
    const char *a = table->a.data, *b = table->b.data;
    while (*i && *j && a[*i - 1] != b[*j - 1]) {
        bool rises_here = !(row_at(table, *i)[(*j - 1) / 64] >> (*j - 1) % 64 & 1);
        --*(rises_here ? i : j);
    }
    size_t length = 0;
    for (; *i && *j && a[*i - 1] == b[*j - 1]; --*i, --*j)
        length++;
    return length;
}

static void reply_subsequence(struct call *call, const struct lcs_table *table, size_t length) {
    char *text = memory_allocate(call->memory, MEMORY_BUFFER, length);
    size_t i = table->a.length, j = table->b.length;
    for (size_t left = length; left > 0;) {
        size_t run = previous_match(table, &i, &j);
        left -= run;
        memcpy(text + left, table->a.data + i, run);
    }
    reply_bulk(call->out, (struct slice){text, length});
    memory_free(call->memory, text);
}

static void reply_range(struct output *out, size_t start, size_t length) {
    reply_array(out, 2);
    reply_integer(out, (int64_t)start);
    reply_integer(out, (int64_t)(start + length - 1));
}

static void reply_ranges(struct output *out, const struct lcs_table *table, const struct lcs_options *options,
                         size_t length) {
    reply_map(out, 2);
    reply_bulk(out, SLICE("matches"));
    struct output_mark mark = output_leave_mark(out);
    size_t i = table->a.length, j = table->b.length, count = 0;
    for (size_t run; (run = previous_match(table, &i, &j));) {
        if ((int64_t)run < options->least_match)
            continue;
        reply_array(out, 2 + options->with_lengths);
        reply_range(out, i, run);
        reply_range(out, j, run);
        if (options->with_lengths)
            reply_integer(out, (int64_t)run);
        count++;
    }
    reply_array_at(out, mark, count);
    reply_bulk(out, SLICE("len"));
    reply_integer(out, (int64_t)length);
}

static bool parse_options(struct call *call, struct lcs_options *options) {
    for (size_t i = 3; i < call->argc; i++) {
        struct slice word = call->argv[i];
        if (slice_is(word, "len")) {
            options->length_only = true;
        } else if (slice_is(word, "idx")) {
            options->as_ranges = true;
        } else if (slice_is(word, "withmatchlen")) {
            options->with_lengths = true;
        } else if (i + 1 == call->argc || !slice_is(word, "minmatchlen")) {
            call_syntax_error(call);
            return false;
        } else if (!call_integer(call, call->argv[++i], &options->least_match, NULL)) {
            return false;
        }
    }
    if (!options->length_only || !options->as_ranges)
        return true;
    call_error(call, "ERR If you want both the length and indexes, please just use IDX.");
    return false;
}

static bool find_strings(struct call *call, unsigned flags, struct lcs_table *table) {
    struct slice *values[] = {&table->a, &table->b};
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        struct entry entry;
        if (keyspace_find(call->keyspace, call->client->db, call->argv[1 + i], flags, &entry) &&
            object_type(entry.object) != TYPE_STRING) {
            call_error(call, "ERR The specified keys must contain string values");
            return false;
        }
        *values[i] = strings_value_of(&entry);
    }
    return true;
}

/* Redis's limit on its own, larger table is kept, as it bounds the time too. */
static bool reserve_table(struct call *call, struct lcs_table *table) {
    if ((__uint128_t)(table->a.length + 1) * (table->b.length + 1) * sizeof(uint32_t) > strings_max_bytes(call)) {
        call_error(call, "ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len");
        return false;
    }
    size_t bytes = table_bytes(table->a, table->b);
    /* A small table is not worth refusing a read for. */
    return bytes <= MAX(room_free_bytes(call->keyspace), MEMORY_SLAB_MAX_BYTES) ||
           (call_make_room(call, bytes) && find_strings(call, FIND_QUIETLY, table));
}

static void run_lcs(struct call *call) {
    struct lcs_options options = {0};
    struct lcs_table table;
    unsigned flags = FIND_COUNT | (call->client->flags & CLIENT_NO_TOUCH ? 0 : FIND_TOUCH);
    if (!find_strings(call, flags, &table) || !parse_options(call, &options) || !reserve_table(call, &table))
        return;
    table.row_words = row_words(table.b);
    table.rows = memory_allocate(call->memory, MEMORY_FIXED, table_bytes(table.a, table.b));
    size_t length = fill(&table);
    if (options.as_ranges)
        reply_ranges(call->out, &table, &options, length);
    else if (options.length_only)
        reply_integer(call->out, (int64_t)length);
    else
        reply_subsequence(call, &table, length);
    memory_free(call->memory, table.rows);
}

static const struct command_row command_rows[] = {
    {"lcs",
     run_lcs,
     -3,
     COMMAND_READONLY,
     {KEY_RANGE(1, 1, 1, KEY_READ)},
     "key1 key2 [LEN] [IDX] [MINMATCHLEN length] [WITHMATCHLEN]",
     "Finds the longest common subsequence of two strings."},
};

void strings_install_lcs(struct instance *instance) {
    command_table_add(instance->commands, "string", command_rows, COUNT_OF(command_rows), NULL);
}
