/* Intersections, unions and differences. A result is produced member by member, to be counted, sent or stored. */
#include <stdlib.h>

#include "commands/common/result.h"
#include "commands/installers.h"
#include "types/dictionary/integer_pack.h"
#include "types/dictionary/set.h"

enum operation {
    INTERSECTION,
    UNION,
    DIFFERENCE
};

enum {
    /* A member is looked up in at most this many sets, on average, before a scratch set takes their place. */
    FEW_SETS = 8,
    WALK_STEP = 256
};

struct combination {
    struct call *call;
    enum operation operation;
    const struct object **sets; /* those that exist; none when the result is known to be empty */
    size_t set_count;
    element_visitor *visit; /* or NULL */
    void *context;
    size_t produced, limit;
};

static int compare_sizes(const void *a, const void *b) {
    size_t first = dictionary_count(*(const struct object *const *)a);
    size_t second = dictionary_count(*(const struct object *const *)b);
    return (first > second) - (first < second);
}

static int compare_addresses(const void *a, const void *b) {
    uintptr_t first = (uintptr_t) * (const struct object *const *)a;
    uintptr_t second = (uintptr_t) * (const struct object *const *)b;
    return (first > second) - (first < second);
}

/* Returns how many are left. A set that is named again changes no result, but would be read again. */
static size_t drop_repeats(const struct object **sets, size_t count) {
    qsort(sets, count, sizeof(struct object *), compare_addresses);
    size_t kept = 1;
    for (size_t i = 1; i < count; i++) {
        if (sets[i] != sets[kept - 1])
            sets[kept++] = sets[i];
    }
    return kept;
}

/* After success, `sets` is the caller's to free. */
static bool find_sets(struct combination *combination, const struct slice *keys, size_t key_count) {
    struct call *call = combination->call;
    const struct object **sets = memory_allocate(call->memory, MEMORY_FIXED, key_count * sizeof(struct object *));
    size_t count = 0;
    bool is_empty = false;
    for (size_t i = 0; i < key_count; i++) {
        struct entry entry;
        if (!call_read(call, keys[i], TYPE_SET, &entry)) {
            memory_free(call->memory, sets);
            return false;
        }
        if (entry.object)
            sets[count++] = entry.object;
        else
            is_empty |= combination->operation == INTERSECTION || (combination->operation == DIFFERENCE && i == 0);
    }
    /* The first set of a difference keeps its place. */
    if (count > FEW_SETS)
        count = 1 + drop_repeats(sets + 1, count - 1);
    if (combination->operation == INTERSECTION)
        qsort(sets, count, sizeof(struct object *), compare_sizes);
    combination->sets = sets;
    combination->set_count = is_empty ? 0 : count;
    return true;
}

/* Passes the members that are in all of `others`, or else in none. */
struct filter {
    struct combination *combination;
    const struct object *const *others;
    size_t other_count;
    bool in_all;
};

static void filter_member(void *context, const struct element *element) {
    const struct filter *filter = context;
    struct combination *combination = filter->combination;
    if (combination->produced == combination->limit)
        return;
    for (size_t i = 0; i < filter->other_count; i++) {
        if (set_contains(filter->others[i], element->member) != filter->in_all)
            return;
    }
    combination->produced++;
    if (combination->visit)
        combination->visit(combination->context, element);
}

static void produce_from(const struct object *set, struct filter filter) {
    uint64_t cursor = 0;
    do {
        cursor = dictionary_walk(set, cursor, WALK_STEP, filter_member, &filter);
    } while (cursor && filter.combination->produced < filter.combination->limit);
}

struct gathering {
    struct memory *memory;
    struct object *set;
    const struct object *within;
};

static void gather_member(void *context, const struct element *element) {
    struct gathering *gathering = context;
    if (!gathering->within || set_contains(gathering->within, element->member))
        set_add(gathering->memory, &gathering->set, element->member);
}

/* A scratch set of the members of all these; of those that `within` has too, unless it is NULL. */
static struct object *gather(const struct call *call, const struct object *const *sets, size_t count,
                             const struct object *within) {
    struct gathering gathering = {call->memory, object_create(call->memory, TYPE_SET, SLICE(""), 0, NO_DEADLINE),
                                  within};
    for (size_t i = 0; i < count; i++)
        dictionary_walk(sets[i], 0, SIZE_MAX, gather_member, &gathering);
    return gathering.set;
}

static size_t total_members(const struct combination *combination) {
    size_t total = 0;
    for (size_t i = 0; i < combination->set_count; i++)
        total += dictionary_count(combination->sets[i]);
    return total;
}

static void produce_union(struct combination *combination) {
    /* A small union is gathered too, so that one of integers comes in order, as from Redis. */
    if (combination->set_count <= FEW_SETS && total_members(combination) > INTEGER_PACK_MAX_COUNT) {
        for (size_t i = 0; i < combination->set_count; i++)
            produce_from(combination->sets[i], (struct filter){combination, combination->sets, i, false});
        return;
    }
    struct object *all = gather(combination->call, combination->sets, combination->set_count, NULL);
    produce_from(all, (struct filter){.combination = combination});
    keyspace_discard(combination->call->keyspace, all);
}

static void produce_difference(struct combination *combination) {
    const struct object *first = combination->sets[0], *const *others = combination->sets + 1;
    size_t other_count = combination->set_count - 1;
    if (dictionary_count(first) * other_count <= FEW_SETS * total_members(combination)) {
        produce_from(first, (struct filter){combination, others, other_count, false});
        return;
    }
    struct object *removed = gather(combination->call, others, other_count, first);
    produce_from(first, (struct filter){combination, &(const struct object *){removed}, 1, false});
    keyspace_discard(combination->call->keyspace, removed);
}

/* Returns how many members the result has, up to `limit`. */
static size_t produce(struct combination *combination, size_t limit, element_visitor *visit, void *context) {
    combination->visit = visit;
    combination->context = context;
    combination->produced = 0;
    combination->limit = limit;
    if (!combination->set_count)
        return 0;
    if (combination->operation == UNION)
        produce_union(combination);
    else if (combination->operation == DIFFERENCE)
        produce_difference(combination);
    else
        produce_from(combination->sets[0],
                     (struct filter){combination, combination->sets + 1, combination->set_count - 1, true});
    return combination->produced;
}

static void reply_member(void *out, const struct element *element) {
    reply_bulk(out, element->member);
}

static void reply_result(struct call *call, enum operation operation) {
    struct combination combination = {.call = call, .operation = operation};
    if (!find_sets(&combination, call->argv + 1, call->argc - 1))
        return;
    struct output_mark mark = output_leave_mark(call->out);
    reply_set_at(call->out, mark, produce(&combination, SIZE_MAX, reply_member, call->out));
    memory_free(call->memory, combination.sets);
}

static void add_to_result(void *result, const struct element *element) {
    result_add(result, element);
}

static void add_if_new(void *context, const struct element *element) {
    struct result *result = context;
    if (!set_contains(result->object, element->member))
        result_add(result, element);
}

static bool build_result(struct result *result, void *operation) {
    struct call *call = result->call;
    struct combination combination = {.call = call, .operation = *(enum operation *)operation};
    if (!find_sets(&combination, call->argv + 2, call->argc - 2))
        return false;
    if (combination.operation == UNION && combination.set_count > FEW_SETS) {
        /* The result serves as the scratch set, which would take as much memory again. */
        for (size_t i = 0; i < combination.set_count; i++)
            dictionary_walk(combination.sets[i], 0, SIZE_MAX, add_if_new, result);
    } else {
        produce(&combination, SIZE_MAX, add_to_result, result);
    }
    memory_free(call->memory, combination.sets);
    return true;
}

static void store_result(struct call *call, enum operation operation, const char *event) {
    result_store(call, call->argv[1], TYPE_SET, event, build_result, &operation);
}

static void run_sinter(struct call *call) {
    reply_result(call, INTERSECTION);
}

static void run_sunion(struct call *call) {
    reply_result(call, UNION);
}

static void run_sdiff(struct call *call) {
    reply_result(call, DIFFERENCE);
}

static void run_sinterstore(struct call *call) {
    store_result(call, INTERSECTION, "sinterstore");
}

static void run_sunionstore(struct call *call) {
    store_result(call, UNION, "sunionstore");
}

static void run_sdiffstore(struct call *call) {
    store_result(call, DIFFERENCE, "sdiffstore");
}

static bool parse_limit(struct call *call, size_t first, int64_t *limit) {
    for (size_t i = first; i < call->argc; i += 2) {
        if (i + 1 == call->argc || !slice_is(call->argv[i], "limit")) {
            call_syntax_error(call);
            return false;
        }
        if (!call_integer_between(call, call->argv[i + 1], 0, INT64_MAX, limit, "ERR LIMIT can't be negative"))
            return false;
    }
    return true;
}

static void run_sintercard(struct call *call) {
    int64_t key_count, limit = 0;
    if (!call_integer_between(call, call->argv[1], 1, INT64_MAX, &key_count, "ERR numkeys should be greater than 0"))
        return;
    if ((size_t)key_count > call->argc - 2) {
        call_error(call, "ERR Number of keys can't be greater than number of args");
        return;
    }
    struct combination combination = {.call = call, .operation = INTERSECTION};
    if (!parse_limit(call, 2 + (size_t)key_count, &limit) ||
        !find_sets(&combination, call->argv + 2, (size_t)key_count))
        return;
    reply_integer(call->out, (int64_t)produce(&combination, limit ? (size_t)limit : SIZE_MAX, NULL, NULL));
    memory_free(call->memory, combination.sets);
}

#define STORE_SYNTAX "destination key [key ...]"

enum {
    STORES = COMMAND_WRITE | COMMAND_GROWS
};

static const struct command_row command_rows[] = {
    {"sinter",
     run_sinter,
     -2,
     COMMAND_READONLY,
     {KEY_RANGE(1, -1, 1, KEY_READ)},
     "key [key ...]",
     "Returns the members of every set."},
    {"sunion",
     run_sunion,
     -2,
     COMMAND_READONLY,
     {KEY_RANGE(1, -1, 1, KEY_READ)},
     "key [key ...]",
     "Returns the members of any set."},
    {"sdiff",
     run_sdiff,
     -2,
     COMMAND_READONLY,
     {KEY_RANGE(1, -1, 1, KEY_READ)},
     "key [key ...]",
     "Returns what only the first set has."},
    {"sinterstore",
     run_sinterstore,
     -3,
     STORES,
     {KEY(1, KEY_REPLACED), KEY_RANGE(2, -1, 1, KEY_READ)},
     STORE_SYNTAX,
     "Stores the intersection of sets."},
    {"sunionstore",
     run_sunionstore,
     -3,
     STORES,
     {KEY(1, KEY_REPLACED), KEY_RANGE(2, -1, 1, KEY_READ)},
     STORE_SYNTAX,
     "Stores the union of sets."},
    {"sdiffstore",
     run_sdiffstore,
     -3,
     STORES,
     {KEY(1, KEY_REPLACED), KEY_RANGE(2, -1, 1, KEY_READ)},
     STORE_SYNTAX,
     "Stores the difference of sets."},
    {"sintercard",
     run_sintercard,
     -3,
     COMMAND_READONLY,
     {COUNTED_KEYS(1, KEY_READ)},
     "numkeys key [key ...] [LIMIT limit]",
     "Counts the members that every set has."},
};

void sets_install_algebra(struct instance *instance) {
    command_table_add(instance->commands, "set", command_rows, COUNT_OF(command_rows), NULL);
}
