#include "audit/batches.h"

#include <stdlib.h>

#include "base/check.h"
#include "base/hashing.h"

enum {
    NEIGHBOURS = 60
};

static uint32_t hash_of(struct slice prefix) {
    return (uint32_t)hashing_of(prefix, 0);
}

static void vote(struct prefix_vote *vote, uint32_t hash) {
    if (!vote->lead)
        vote->hash = hash;
    vote->lead = vote->hash == hash ? vote->lead + 1 : vote->lead - 1;
}

/* NULL when the second gets no way, which then costs each of the others one of its lead. */
static struct busy_second *claim_way(struct busy_second ways[BATCH_WAYS], int64_t unix_s) {
    struct busy_second *spent = NULL;
    for (struct busy_second *way = ways; way < ways + BATCH_WAYS; way++) {
        if (way->unix_s == unix_s)
            return way;
        spent = way->lead ? spent : way;
    }
    if (spent) {
        *spent = (struct busy_second){.unix_s = unix_s};
        return spent;
    }
    for (size_t i = 0; i < BATCH_WAYS; i++)
        ways[i].lead--;
    return NULL;
}

void batches_add(struct batch_finder *finder, int64_t unix_s, struct slice prefix) {
    size_t set = (uint64_t)unix_s % BATCH_SETS;
    finder->set_keys[set]++;
    struct busy_second *second = claim_way(finder->seconds[set], unix_s);
    if (!second || second->keys == UINT32_MAX)
        return;
    second->lead++;
    second->keys++;
    vote(&second->whole, hash_of(prefix));
    vote(&second->first_part, hash_of(prefix_first_part(prefix)));
}

static int compare_counts(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* The upper quartile of the minute around: a batch that took some seconds to write does not raise it, and the edge of
   a long, even stretch does. */
static uint64_t usual_keys(const struct batch_finder *finder, size_t set) {
    uint64_t around[NEIGHBOURS];
    for (size_t i = 0; i < NEIGHBOURS / 2; i++) {
        around[2 * i] = finder->set_keys[(set + 1 + i) % BATCH_SETS];
        around[2 * i + 1] = finder->set_keys[(set + BATCH_SETS - 1 - i) % BATCH_SETS];
    }
    qsort(around, NEIGHBOURS, sizeof *around, compare_counts);
    return around[NEIGHBOURS * 3 / 4];
}

/* Its set's excess is about its own size: not much less, as in a steady flow, nor much more, which is another's. */
static bool stands_out(const struct batch_finder *finder, size_t set, uint64_t keys) {
    if (keys < BATCH_KEYS_MIN)
        return false;
    uint64_t total = finder->set_keys[set], usual = usual_keys(finder, set);
    return total >= usual + keys * 3 / 4 && total <= usual + 4 * keys;
}

static bool name_winner(const struct prefix_tally *tally, struct prefix_vote vote, uint64_t keys, bool first_part,
                        struct audit_prefix *name) {
    const struct prefix_row *row;
    for (size_t i = 0; vote.lead >= keys / 4 && (row = tally_row(tally, i)); i++) {
        struct slice prefix = audit_prefix_slice(&row->prefix);
        prefix = first_part ? prefix_first_part(prefix) : prefix;
        if (hash_of(prefix) == vote.hash) {
            *name = row->prefix;
            name->length = (uint8_t)prefix.length;
            name->tag_length = 0;
            return true;
        }
    }
    return false;
}

/* Keeps the largest AUDIT_BATCHES, in order of size. */
static size_t keep_largest(const struct busy_second **kept, size_t count, const struct busy_second *second) {
    if (count == AUDIT_BATCHES && second->keys <= kept[count - 1]->keys)
        return count;
    size_t at = count < AUDIT_BATCHES ? count++ : count - 1;
    for (; at > 0 && kept[at - 1]->keys < second->keys; at--)
        kept[at] = kept[at - 1];
    kept[at] = second;
    return count;
}

static int earlier_first(const void *a, const void *b) {
    int64_t a_s = ((const struct expiry_batch *)a)->unix_s, b_s = ((const struct expiry_batch *)b)->unix_s;
    return (a_s > b_s) - (a_s < b_s);
}

size_t batches_list(const struct batch_finder *finder, const struct prefix_tally *tally,
                    struct expiry_batch batches[AUDIT_BATCHES]) {
    const struct busy_second *largest[AUDIT_BATCHES];
    size_t count = 0;
    for (size_t set = 0; set < BATCH_SETS; set++) {
        for (size_t way = 0; way < BATCH_WAYS; way++) {
            if (stands_out(finder, set, finder->seconds[set][way].keys))
                count = keep_largest(largest, count, &finder->seconds[set][way]);
        }
    }
    for (size_t i = 0; i < count; i++) {
        const struct busy_second *second = largest[i];
        batches[i] = (struct expiry_batch){.unix_s = second->unix_s, .keys = second->keys};
        if (!name_winner(tally, second->whole, second->keys, false, &batches[i].prefix))
            name_winner(tally, second->first_part, second->keys, true, &batches[i].prefix);
    }
    qsort(batches, count, sizeof *batches, earlier_first);
    return count;
}
