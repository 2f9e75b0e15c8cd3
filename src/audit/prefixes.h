/*
 * Totals by prefix, in a fixed number of rows. When the rows run out, the lighter half is folded into shorter prefixes,
 * and in the end into the empty one. No key is lost that way, and a heavy prefix keeps its row however late it comes.
 */
#pragma once

#include "audit/report.h"

enum {
    TALLY_ROWS_MAX = 512
};

struct prefix_tally;

/* Up to three leading parts of the key, without the last part and any that looks like an identifier: "app:page:" of
   "app:page:17:en". Parts end with ':', or in a key that has none with one of "_-./|#". */
struct slice prefix_of_key(struct slice key);
struct slice prefix_first_part(struct slice prefix);
/* `ttl_ms` is negative for none. */
void totals_add_key(struct key_totals *totals, uint64_t bytes, int64_t ttl_ms);
/* Where the band ends. Not for the last two. */
int64_t ttl_band_end_ms(enum ttl_band band);

/* A tally lives in a block of this size, which is the caller's and may be copied. */
size_t tally_size(size_t rows);
struct prefix_tally *tally_start(void *block, size_t rows, uint64_t seed);
/* The totals to add a key with this prefix to. */
struct key_totals *tally_totals(struct prefix_tally *tally, struct slice prefix);
/* Whether rows have never run out. */
bool tally_is_exact(const struct prefix_tally *tally);
/* The rows as they are now, in no order; NULL past the last. */
const struct prefix_row *tally_row(const struct prefix_tally *tally, size_t index);
/* Folds it down to the rows worth showing, `most` at most, and writes them, the heaviest first. Returns how many. */
size_t tally_summarise(struct prefix_tally *tally, struct prefix_row *rows, size_t most);
