/* What SCAN, HSCAN, SSCAN and ZSCAN share: their options and their reply. */
#pragma once

#include "runtime/call.h"

enum scan_option {
    SCAN_ALLOWS_TYPE = 1 << 0,
    SCAN_ALLOWS_NOVALUES = 1 << 1,
    SCAN_ALLOWS_NOSCORES = 1 << 2
};

struct scan {
    struct call *call;
    uint64_t cursor;
    size_t count;
    struct slice pattern, type; /* `data` is NULL when not given */
    bool names_only;
    struct output_mark cursor_mark, items_mark;
    size_t items;
};

/* In Redis's order: the cursor; then, for a collection, the key, an absent one getting the empty reply; then options.
 */
bool scan_parse_cursor(struct call *call, struct slice text, struct scan *scan);
bool scan_parse_options(struct scan *scan, size_t first_argument, unsigned allowed);
bool scan_matches(const struct scan *scan, struct slice name);

/* The reply: begin, add each string, and end with the next cursor, which is below 2^56. */
void scan_begin(struct scan *scan);
void scan_add(struct scan *scan, struct slice item);
void scan_end(struct scan *scan, uint64_t cursor);
