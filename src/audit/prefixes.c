#include "audit/prefixes.h"

#include <stdlib.h>

#include "base/duration.h"
#include "base/hashing.h"

enum {
    SLOT_COUNT = 2 * TALLY_ROWS_MAX,
    KEY_WEIGHT = 64, /* in bytes, so that many small keys count too */
    /* A prefix of several parts is shown by itself from this many keys, and this share of all keys or bytes. */
    OWN_ROW_KEYS = 8,
    OWN_ROW_SHARE = 100,
    /* A smaller one too, unless it has more such siblings than this: their names are then taken for identifiers. */
    SMALL_SIBLINGS_MAX = 12,
};

struct tally_row {
    struct prefix_row row;
    uint64_t credit; /* the weight that it may have had, and lost by folding, before it came */
};

struct prefix_tally {
    uint64_t seed, credit;
    size_t count, capacity, least_length;
    size_t last_used;           /* a guess at the next row: evicted keys mostly share a few prefixes */
    uint16_t slots[SLOT_COUNT]; /* a row's index plus 1 */
    struct tally_row rows[];
};

/* The group without its tag, or else without its last part. */
static struct key_shape parent_of(const struct prefix_tally *tally, const struct audit_prefix *group) {
    struct slice prefix = audit_prefix_slice(group);
    if (!group->tag_length)
        prefix.length = MAX(prefix_without_last_part(prefix).length, tally->least_length);
    return (struct key_shape){prefix, SLICE("")};
}

static bool is_permanent(const struct key_totals *totals) {
    return totals->keys >= OWN_ROW_KEYS && !totals_keys_with_ttl(totals) && totals_keys_lacking_ttl(totals);
}

static void fold(const struct prefix_tally *tally, struct prefix_row *row) {
    struct key_totals *totals = &row->totals;
    struct key_shape parent = parent_of(tally, &row->prefix);
    bool moves = row->prefix.tag_length || parent.prefix.length < row->prefix.length;
    if (moves && is_permanent(totals))
        totals->permanent_keys = totals_keys_lacking_ttl(totals);
    row->prefix.length = (uint8_t)parent.prefix.length;
    row->prefix.tag_length = 0;
}

int64_t ttl_band_end_ms(enum ttl_band band) {
    static const int64_t ends_ms[TTL_LONGER] = {MINUTE_MS, INT64_C(10) * MINUTE_MS, HOUR_MS, DAY_MS,
                                                INT64_C(7) * DAY_MS};
    return ends_ms[band];
}

void totals_add_key(struct key_totals *totals, const struct tallied_key *key) {
    enum ttl_band band = key->ttl_ms < 0 ? TTL_NONE : TTL_UNDER_MINUTE;
    while (band < TTL_LONGER && key->ttl_ms > ttl_band_end_ms(band))
        band++;
    totals->keys++;
    totals->keys_by_ttl[band]++;
    totals->bytes += key->bytes;
    totals->bytes_without_ttl += band == TTL_NONE ? key->bytes : 0;
    totals->spared_keys += band == TTL_NONE && (key->is_spared || key->is_stream);
    if (band != TTL_NONE)
        name_forms_join(&totals->timed_forms, key->forms);
    else if (!key->is_spared && !key->is_stream)
        name_forms_join(&totals->untimed_forms, key->forms);
    totals->untimed_streams += band == TTL_NONE && !key->is_spared && key->is_stream;
}

static void totals_add(struct key_totals *totals, const struct key_totals *more) {
    totals->keys += more->keys;
    totals->bytes += more->bytes;
    totals->bytes_without_ttl += more->bytes_without_ttl;
    totals->spared_keys += more->spared_keys;
    name_forms_join(&totals->timed_forms, more->timed_forms);
    name_forms_join(&totals->untimed_forms, more->untimed_forms);
    totals->untimed_streams += more->untimed_streams;
    totals->permanent_keys += more->permanent_keys;
    for (size_t band = 0; band < TTL_BAND_COUNT; band++)
        totals->keys_by_ttl[band] += more->keys_by_ttl[band];
}

static void add_example(struct example_key *examples, size_t count, const struct example_key *more) {
    while (count > 1 && examples->length)
        examples++, count--;
    if (!examples->length)
        *examples = *more;
}

static void add_database(struct prefix_row *row, int64_t db) {
    row->db = row->db == AUDIT_NO_DATABASE || row->db == db ? db : AUDIT_ALL_DATABASES;
}

static void merge_row(struct prefix_row *row, const struct prefix_row *more) {
    totals_add(&row->totals, &more->totals);
    add_database(row, more->db);
    add_example(&row->timed, 1, &more->timed);
    for (size_t i = 0; i < FINDING_EXAMPLES; i++)
        add_example(row->untimed, FINDING_EXAMPLES, &more->untimed[i]);
}

size_t tally_size(size_t rows) {
    return sizeof(struct prefix_tally) + rows * sizeof(struct tally_row);
}

struct prefix_tally *tally_start(void *block, size_t rows, size_t least_length, uint64_t seed) {
    CHECK(rows >= 4 && rows <= TALLY_ROWS_MAX);
    struct prefix_tally *tally = block;
    *tally = (struct prefix_tally){.seed = seed, .capacity = rows, .least_length = least_length};
    return tally;
}

static struct key_shape shape_of_row(const struct tally_row *row) {
    return (struct key_shape){audit_prefix_slice(&row->row.prefix), audit_prefix_tag(&row->row.prefix)};
}

static uint64_t hash_of(const struct prefix_tally *tally, struct key_shape shape) {
    uint64_t hash = hashing_of(shape.prefix, tally->seed);
    return shape.tag.length ? hashing_of(shape.tag, hash) : hash;
}

/* The group's slot, or the free one where it belongs. */
static uint16_t *find_slot(struct prefix_tally *tally, struct key_shape shape) {
    for (uint64_t at = hash_of(tally, shape);; at++) {
        uint16_t *slot = &tally->slots[at % SLOT_COUNT];
        if (!*slot)
            return slot;
        struct key_shape held = shape_of_row(&tally->rows[*slot - 1]);
        if (slice_equal(held.prefix, shape.prefix) && slice_equal(held.tag, shape.tag))
            return slot;
    }
}

/* After prefixes were shortened: makes one row of all that are now equal. */
static void merge_equals(struct prefix_tally *tally) {
    size_t count = tally->count;
    memset(tally->slots, 0, sizeof tally->slots);
    tally->count = 0;
    for (const struct tally_row *row = tally->rows; row < tally->rows + count; row++) {
        uint16_t *slot = find_slot(tally, shape_of_row(row));
        if (*slot) {
            struct tally_row *kept = &tally->rows[*slot - 1];
            merge_row(&kept->row, &row->row);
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
            fold(tally, &row->row);
    }
    merge_equals(tally);
    return weights[kept];
}

static NEVER_INLINE size_t find_or_add_row(struct prefix_tally *tally, struct slice prefix, struct slice tag) {
    struct key_shape shape = {prefix, tag};
    CHECK(shape.prefix.length <= AUDIT_PREFIX_BYTES && shape.tag.length <= AUDIT_TAG_BYTES);
    uint16_t *slot = find_slot(tally, shape);
    if (!*slot && tally->count == tally->capacity) {
        while (tally->count > tally->capacity * 3 / 4) {
            uint64_t folded = fold_lightest(tally, tally->capacity / 2);
            tally->credit = MAX(tally->credit, folded);
        }
        slot = find_slot(tally, shape);
    }
    if (!*slot) {
        struct tally_row *row = &tally->rows[tally->count];
        *row = (struct tally_row){
            {{(uint8_t)shape.prefix.length, .tag_length = (uint8_t)shape.tag.length}, .db = AUDIT_NO_DATABASE},
            tally->credit};
        memcpy(row->row.prefix.bytes, shape.prefix.data, shape.prefix.length);
        memcpy(row->row.prefix.tag, shape.tag.data, shape.tag.length);
        *slot = (uint16_t)++tally->count;
    }
    return *slot - 1U;
}

static ALWAYS_INLINE struct prefix_row *find_row(struct prefix_tally *tally, struct key_shape shape) {
    const struct audit_prefix *guess = &tally->rows[tally->last_used].row.prefix;
    if (tally->last_used >= tally->count || !slice_equal_inline(audit_prefix_slice(guess), shape.prefix) ||
        !slice_equal_inline(audit_prefix_tag(guess), shape.tag))
        tally->last_used = find_or_add_row(tally, shape.prefix, shape.tag);
    return &tally->rows[tally->last_used].row;
}

ALWAYS_INLINE void tally_add(struct prefix_tally *tally, struct key_shape shape, const struct tallied_key *key) {
    struct prefix_row *row = find_row(tally, shape);
    totals_add_key(&row->totals, key);
    add_database(row, key->db);
    if (key->ttl_ms >= 0 && !row->timed.length) {
        row->timed = example_key_of(key->name);
    } else if (key->ttl_ms < 0 && !key->is_spared && !key->is_stream && !row->untimed[FINDING_EXAMPLES - 1].length) {
        struct example_key example = example_key_of(key->name);
        add_example(row->untimed, FINDING_EXAMPLES, &example);
    }
}

bool tally_is_exact(const struct prefix_tally *tally) {
    return !tally->credit;
}

const struct prefix_row *tally_row(const struct prefix_tally *tally, size_t index) {
    return index < tally->count ? &tally->rows[index].row : NULL;
}

static bool is_detail(const struct prefix_tally *tally, const struct prefix_row *row, const struct key_totals *all) {
    const struct key_totals *totals = &row->totals;
    size_t parent_length = parent_of(tally, &row->prefix).prefix.length;
    bool is_large = totals->keys > all->keys / OWN_ROW_SHARE || totals->bytes > all->bytes / OWN_ROW_SHARE;
    bool has_parent = row->prefix.tag_length || (parent_length && parent_length < row->prefix.length);
    return has_parent && !(is_large && totals->keys >= OWN_ROW_KEYS);
}

/* Folds the small groups that have many like them. False when there were none. */
static bool fold_details(struct prefix_tally *tally, const struct key_totals *all) {
    uint16_t siblings[SLOT_COUNT] = {0}, families[TALLY_ROWS_MAX];
    for (size_t i = 0; i < tally->count; i++) {
        const struct prefix_row *row = &tally->rows[i].row;
        families[i] = (uint16_t)(hash_of(tally, parent_of(tally, &row->prefix)) % SLOT_COUNT);
        siblings[families[i]] += is_detail(tally, row, all);
    }
    bool folded = false;
    for (size_t i = 0; i < tally->count; i++) {
        if (siblings[families[i]] > SMALL_SIBLINGS_MAX && !tally->rows[i].credit &&
            is_detail(tally, &tally->rows[i].row, all)) {
            fold(tally, &tally->rows[i].row);
            folded = true;
        }
    }
    merge_equals(tally);
    return folded;
}

/* Advice can spare only the groups that it sees, so a few in which no key has a TTL keep their rows however small. */
static void credit_permanent_groups(struct prefix_tally *tally, size_t most) {
    size_t count = 0;
    for (size_t i = 0; i < tally->count; i++)
        count += is_permanent(&tally->rows[i].row.totals);
    for (size_t i = 0; i < tally->count; i++)
        tally->rows[i].credit = count <= most && is_permanent(&tally->rows[i].row.totals) ? UINT64_MAX / 2 : 0;
}

size_t tally_summarise(struct prefix_tally *tally, struct prefix_row *rows, size_t most) {
    struct key_totals all = {0};
    for (size_t i = 0; i < tally->count; i++)
        totals_add(&all, &tally->rows[i].row.totals);
    credit_permanent_groups(tally, most / 4);
    while (fold_details(tally, &all)) {
    }
    while (tally->count > most)
        fold_lightest(tally, most - 1);
    credit_permanent_groups(tally, 0);
    qsort(tally->rows, tally->count, sizeof *tally->rows, heavier_first);
    merge_equals(tally);
    for (size_t i = 0; i < tally->count; i++)
        rows[i] = tally->rows[i].row;
    return tally->count;
}
