/*
 * Totals by prefix, in a fixed number of rows. When the rows run out, the lighter half is folded into shorter prefixes,
 * and in the end into the empty one. No key is lost that way, and a heavy prefix keeps its row however late it comes.
 */
#pragma once

#include "audit/report.h"
#include "audit/shape.h"

enum {
    TALLY_ROWS_MAX = 512
};

struct prefix_tally;

struct tallied_key {
    struct slice name;
    uint32_t db;
    uint64_t bytes;
    int64_t ttl_ms; /* negative for none */
    bool is_spared; /* a rule pins or exempts it */
    bool is_stream;
    struct name_forms forms; /* may be left empty */
};

void totals_add_key(struct key_totals *totals, const struct tallied_key *key);
/* Where the band ends. Not for the last two. */
int64_t ttl_band_end_ms(enum ttl_band band);

/* A tally lives in a block of this size, which is the caller's and may be copied. */
size_t tally_size(size_t rows);
/* No prefix is folded to less than `least_length`, which all of them have. */
struct prefix_tally *tally_start(void *block, size_t rows, size_t least_length, uint64_t seed);
void tally_add(struct prefix_tally *tally, struct key_shape shape, const struct tallied_key *key);
/* Whether rows have never run out. */
bool tally_is_exact(const struct prefix_tally *tally);
/* The rows as they are now, in no order; NULL past the last. */
const struct prefix_row *tally_row(const struct prefix_tally *tally, size_t index);
/* Folds it down to the rows worth showing, `most` at most, and writes them, the heaviest first. Returns how many. */
size_t tally_summarise(struct prefix_tally *tally, struct prefix_row *rows, size_t most);
