#include "audit/prefixes.h"

#include <stdlib.h>

#include "base/duration.h"
#include "base/hashing.h"

enum {
    PARTS_MAX = 3,
    SLOT_COUNT = 2 * TALLY_ROWS_MAX,
    KEY_WEIGHT = 64, /* in bytes, so that many small keys count too */
    /* A prefix of several parts is shown by itself from this many keys, and this share of all keys or bytes. */
    OWN_ROW_KEYS = 8,
    OWN_ROW_SHARE = 100,
};

struct tally_row {
    struct prefix_row row;
    uint64_t credit; /* the weight that it may have had, and lost by folding, before it came */
};

struct prefix_tally {
    uint64_t seed, credit;
    size_t count, capacity;
    uint16_t slots[SLOT_COUNT]; /* a row's index plus 1 */
    struct tally_row rows[];
};

static bool is_digit(char byte) {
    return byte >= '0' && byte <= '9';
}

static bool is_separator(char byte) {
    return byte == ':' || byte == '_' || byte == '-' || byte == '.' || byte == '/' || byte == '|' || byte == '#';
}

/* "key" of "key123". */
static struct slice word_before_number(struct slice key) {
    size_t length = key.length;
    while (length > 0 && is_digit(key.data[length - 1]))
        length--;
    for (size_t i = 0; i < length; i++) {
        if (is_digit(key.data[i]))
            return SLICE("");
    }
    return (struct slice){key.data, length >= 3 && length < key.length ? length : 0};
}

struct slice prefix_of_key(struct slice key) {
    const char *end = key.data + MIN(key.length, AUDIT_PREFIX_BYTES);
    const char *last = memchr(key.data, ':', (size_t)(end - key.data));
    if (!last) {
        for (last = key.data; last < end && !is_separator(*last);)
            last++;
        if (last == end)
            return key.length <= AUDIT_PREFIX_BYTES ? word_before_number(key) : SLICE("");
    }
    unsigned parts = 1;
    for (const char *at = last + 1; at < end && parts < PARTS_MAX; at++) {
        if (*at == *last) {
            last = at;
            parts++;
        } else if (is_digit(*at)) {
            /* Only a version is no identifier: "app:v2:", and Django's ":1:". */
            bool is_version = last == key.data ? at == last + 1 : at == last + 2 && at[-1] == 'v';
            if (!is_version)
                break;
        }
    }
    return (struct slice){key.data, (size_t)(last + 1 - key.data)};
}

struct slice prefix_first_part(struct slice prefix) {
    if (!prefix.length || !is_separator(prefix.data[prefix.length - 1]))
        return prefix;
    const char *separator = memchr(prefix.data, prefix.data[prefix.length - 1], prefix.length);
    return (struct slice){prefix.data, (size_t)(separator + 1 - prefix.data)};
}

/* Without its last part. */
static uint8_t parent_length(const struct audit_prefix *prefix) {
    if (!prefix->length || !is_separator(prefix->bytes[prefix->length - 1]))
        return 0;
    const char *separator = memrchr(prefix->bytes, prefix->bytes[prefix->length - 1], prefix->length - 1U);
    return separator ? (uint8_t)(separator + 1 - prefix->bytes) : 0;
}

int64_t ttl_band_end_ms(enum ttl_band band) {
    static const int64_t ends_ms[TTL_LONGER] = {MINUTE_MS, INT64_C(10) * MINUTE_MS, HOUR_MS, DAY_MS,
                                                INT64_C(7) * DAY_MS};
    return ends_ms[band];
}

void totals_add_key(struct key_totals *totals, uint64_t bytes, int64_t ttl_ms) {
    enum ttl_band band = ttl_ms < 0 ? TTL_NONE : TTL_UNDER_MINUTE;
    while (band < TTL_LONGER && ttl_ms > ttl_band_end_ms(band))
        band++;
    totals->keys++;
    totals->keys_by_ttl[band]++;
    totals->bytes += bytes;
    totals->bytes_without_ttl += ttl_ms < 0 ? bytes : 0;
}

static void totals_add(struct key_totals *totals, const struct key_totals *more) {
    totals->keys += more->keys;
    totals->bytes += more->bytes;
    totals->bytes_without_ttl += more->bytes_without_ttl;
    for (size_t band = 0; band < TTL_BAND_COUNT; band++)
        totals->keys_by_ttl[band] += more->keys_by_ttl[band];
}

size_t tally_size(size_t rows) {
    return sizeof(struct prefix_tally) + rows * sizeof(struct tally_row);
}

struct prefix_tally *tally_start(void *block, size_t rows, uint64_t seed) {
    CHECK(rows >= 4 && rows <= TALLY_ROWS_MAX);
    struct prefix_tally *tally = block;
    *tally = (struct prefix_tally){.seed = seed, .capacity = rows};
    return tally;
}

/* The prefix's slot, or the free one where it belongs. */
static uint16_t *find_slot(struct prefix_tally *tally, struct slice prefix) {
    for (uint64_t at = hashing_of(prefix, tally->seed);; at++) {
        uint16_t *slot = &tally->slots[at % SLOT_COUNT];
        if (!*slot || slice_equal(audit_prefix_slice(&tally->rows[*slot - 1].row.prefix), prefix))
            return slot;
    }
}

/* After prefixes were shortened: makes one row of all that are now equal. */
static void merge_equals(struct prefix_tally *tally) {
    size_t count = tally->count;
    memset(tally->slots, 0, sizeof tally->slots);
    tally->count = 0;
    for (const struct tally_row *row = tally->rows; row < tally->rows + count; row++) {
        uint16_t *slot = find_slot(tally, audit_prefix_slice(&row->row.prefix));
        if (*slot) {
            struct tally_row *kept = &tally->rows[*slot - 1];
            totals_add(&kept->row.totals, &row->row.totals);
            kept->credit = MAX(kept->credit, row->credit);
        } else {
            memmove(&tally->rows[tally->count], row, sizeof *row);
            *slot = (uint16_t)++tally->count;
        }
    }
}

static uint64_t weight(const struct tally_row *row) {
    return row->credit + row->row.totals.bytes + KEY_WEIGHT * row->row.totals.keys;
}

static int heavier_first(const void *a, const void *b) {
    return (weight(a) < weight(b)) - (weight(a) > weight(b));
}

static int greater_first(const void *a, const void *b) {
    return (*(const uint64_t *)a < *(const uint64_t *)b) - (*(const uint64_t *)a > *(const uint64_t *)b);
}

/* Shortens all but the `kept` heaviest prefixes by a part. Returns the weight of the heaviest that it shortened. */
static uint64_t fold_lightest(struct prefix_tally *tally, size_t kept) {
    uint64_t weights[TALLY_ROWS_MAX];
    for (size_t i = 0; i < tally->count; i++)
        weights[i] = weight(&tally->rows[i]);
    qsort(weights, tally->count, sizeof *weights, greater_first);
    for (struct tally_row *row = tally->rows; row < tally->rows + tally->count; row++) {
        if (weight(row) <= weights[kept])
            row->row.prefix.length = parent_length(&row->row.prefix);
    }
    merge_equals(tally);
    return weights[kept];
}

struct key_totals *tally_totals(struct prefix_tally *tally, struct slice prefix) {
    CHECK(prefix.length <= AUDIT_PREFIX_BYTES);
    uint16_t *slot = find_slot(tally, prefix);
    if (!*slot && tally->count == tally->capacity) {
        while (tally->count > tally->capacity * 3 / 4) {
            uint64_t folded = fold_lightest(tally, tally->capacity / 2);
            tally->credit = MAX(tally->credit, folded);
        }
        slot = find_slot(tally, prefix);
    }
    if (!*slot) {
        struct tally_row *row = &tally->rows[tally->count];
        *row = (struct tally_row){.row.prefix.length = (uint8_t)prefix.length, .credit = tally->credit};
        memcpy(row->row.prefix.bytes, prefix.data, prefix.length);
        *slot = (uint16_t)++tally->count;
    }
    return &tally->rows[*slot - 1].row.totals;
}

bool tally_is_exact(const struct prefix_tally *tally) {
    return !tally->credit;
}

const struct prefix_row *tally_row(const struct prefix_tally *tally, size_t index) {
    return index < tally->count ? &tally->rows[index].row : NULL;
}

/* Shortens the prefixes of several parts that are too small to be of interest. False when there were none. */
static bool fold_details(struct prefix_tally *tally, const struct key_totals *all) {
    bool folded = false;
    for (size_t i = 0; i < tally->count; i++) {
        struct prefix_row *row = &tally->rows[i].row;
        bool is_large = row->totals.keys > all->keys / OWN_ROW_SHARE || row->totals.bytes > all->bytes / OWN_ROW_SHARE;
        if (parent_length(&row->prefix) && !(is_large && row->totals.keys >= OWN_ROW_KEYS)) {
            row->prefix.length = parent_length(&row->prefix);
            folded = true;
        }
    }
    merge_equals(tally);
    return folded;
}

size_t tally_summarise(struct prefix_tally *tally, struct prefix_row *rows, size_t most) {
    struct key_totals all = {0};
    for (size_t i = 0; i < tally->count; i++) {
        totals_add(&all, &tally->rows[i].row.totals);
        tally->rows[i].credit = 0;
    }
    while (fold_details(tally, &all)) {
    }
    while (tally->count > most)
        fold_lightest(tally, most - 1);
    qsort(tally->rows, tally->count, sizeof *tally->rows, heavier_first);
    merge_equals(tally);
    for (size_t i = 0; i < tally->count; i++)
        rows[i] = tally->rows[i].row;
    return tally->count;
}
