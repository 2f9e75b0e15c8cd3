/* Intersections, unions and differences. A result is produced member by member, to be counted, sent or stored. */
#include <stdlib.h>

#include "commands/common/large_result.h"
#include "commands/installers.h"
#include "keyspace/loose_object.h"
#include "runtime/long_reply.h"
#include "types/dictionary/integer_pack.h"
#include "types/dictionary/set.h"
#include "types/value.h"

enum operation {
    INTERSECTION,
    UNION,
    DIFFERENCE
};

enum {
    /* A member is looked up in at most this many sets, on average, before a scratch set takes their place. */
    FEW_SETS = 8,
    WALK_STEP = 256,
    AT_ONCE_LOOK_UPS = 4096,
    AT_ONCE_BYTES = 256 * KIB
};

enum method {
    METHOD_FILTER, /* members of one set after another are looked up in the others */
    METHOD_GATHER, /* first into a scratch set */
    METHOD_MERGE,  /* a union straight into its result, which serves as the scratch set */
};

struct combination {
    enum operation operation;
    const struct object *const *sets; /* those that exist; none when the result is known to be empty */
    size_t set_count, limit;
    /* How far it has got. */
    enum method method;
    size_t turn, produced;
    uint64_t cursor;
    struct object *scratch;
    struct loose_object scratch_hold;
    /* For one step. */
    struct keyspace *keyspace;
    element_visitor *visit; /* or NULL */
    void *context;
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

static void free_sets(struct call *call, struct combination *combination) {
    memory_free(call->memory, (void *)combination->sets);
}

/* After success, end with free_sets. */
static bool find_sets(struct call *call, struct combination *combination, const struct slice *keys, size_t key_count) {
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
    combination->keyspace = call->keyspace;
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

static void gather_member(void *context, const struct element *element) {
    struct combination *combination = context;
    if (combination->operation == UNION || set_contains(combination->sets[0], element->member))
        set_add(keyspace_memory(combination->keyspace), &combination->scratch, element->member);
}

static void add_if_new(void *context, const struct element *element) {
    struct result *result = context;
    if (!set_contains(result->object, element->member))
        result_add(result, element);
}

static size_t total_members(const struct combination *combination) {
    size_t total = 0;
    for (size_t i = 0; i < combination->set_count; i++)
        total += dictionary_count(combination->sets[i]);
    return total;
}

/* About how many look-ups it takes. */
static size_t cost_of(const struct combination *combination) {
    if (combination->operation == UNION || !combination->set_count)
        return total_members(combination);
    return dictionary_count(combination->sets[0]) * combination->set_count;
}

static void begin(struct combination *combination, bool stores) {
    size_t count = combination->set_count, total = total_members(combination);
    combination->method = METHOD_FILTER;
    combination->turn = combination->produced = combination->cursor = 0;
    if (combination->operation == UNION && count > FEW_SETS && stores) {
        combination->method = METHOD_MERGE;
    } else if (combination->operation == UNION && count && (count > FEW_SETS || total <= INTEGER_PACK_MAX_COUNT)) {
        /* A small union is gathered too, so that one of integers comes in order, as from Redis. */
        combination->method = METHOD_GATHER;
    } else if (combination->operation == DIFFERENCE && count &&
               dictionary_count(combination->sets[0]) * (count - 1) > FEW_SETS * total) {
        combination->method = METHOD_GATHER;
        combination->turn = 1;
    }
}

static void end(struct combination *combination) {
    loose_object_release(&combination->scratch_hold);
    if (combination->scratch)
        keyspace_discard(combination->keyspace, combination->scratch);
    combination->scratch = NULL;
}

static void walk_some(struct combination *combination, const struct object *set, size_t look_ups,
                      element_visitor *visit, void *context) {
    size_t count = MIN(long_reply_step_elements(set), WALK_STEP / MAX(look_ups, 1) + 1);
    combination->cursor = dictionary_walk(set, combination->cursor, count, visit, context);
    combination->turn += !combination->cursor;
}

static void filter_some(struct combination *combination, const struct object *set, struct filter filter) {
    walk_some(combination, set, filter.other_count, filter_member, &filter);
}

static bool gather_some(struct combination *combination) {
    if (!combination->scratch)
        combination->scratch =
            object_create(keyspace_memory(combination->keyspace), TYPE_SET, SLICE(""), 0, NO_DEADLINE);
    const struct object *scratch = combination->scratch;
    if (combination->turn < combination->set_count)
        walk_some(combination, combination->sets[combination->turn], 2, gather_member, combination);
    else if (combination->operation == UNION)
        filter_some(combination, scratch, (struct filter){.combination = combination});
    else
        filter_some(combination, combination->sets[0], (struct filter){combination, &scratch, 1, false});
    return combination->turn <= combination->set_count;
}

/* Shows some of the result to `visit`, and returns whether there is more. */
static bool advance(struct combination *combination) {
    const struct object *const *sets = combination->sets;
    size_t count = combination->set_count, turn = combination->turn;
    if (!count || combination->produced == combination->limit)
        return false;
    if (combination->method == METHOD_GATHER)
        return gather_some(combination);
    if (combination->method == METHOD_MERGE)
        walk_some(combination, sets[turn], 2, add_if_new, combination->context);
    else if (combination->operation == UNION)
        filter_some(combination, sets[turn], (struct filter){combination, sets, turn, false});
    else
        filter_some(combination, sets[0],
                    (struct filter){combination, sets + 1, count - 1, combination->operation == INTERSECTION});
    return combination->turn < (combination->operation == UNION ? count : 1);
}

/* Returns how many members the result has, up to the limit. */
static size_t produce(struct combination *combination, element_visitor *visit, void *context) {
    combination->visit = visit;
    combination->context = context;
    while (advance(combination)) {
    }
    end(combination);
    return combination->produced;
}

/* For a combination that will stay where it is between steps. */
static void hold_scratch(struct combination *combination) {
    if (combination->method == METHOD_GATHER && !chain_is_linked(&combination->scratch_hold.link))
        loose_object_hold(combination->keyspace, &combination->scratch_hold, &combination->scratch);
}

/* A reply starts with its length, so the result is produced twice, and never held. */
struct combination_reply {
    struct long_reply base;
    struct combination combination;
    const struct object *const *live_sets;
    bool only_counts, is_counted;
};

static void write_member(void *reply, const struct element *element) {
    long_reply_bulk(reply, element->member);
}

static bool write_combination(struct long_reply *base) {
    struct combination_reply *reply = CONTAINER_OF(base, struct combination_reply, base);
    struct combination *combination = &reply->combination;
    /* The state has come to rest once it has been given frozen values. */
    if (base->values != reply->live_sets)
        hold_scratch(combination);
    combination->sets = base->values;
    combination->visit = reply->is_counted ? write_member : NULL;
    combination->context = base;
    if (advance(combination))
        return true;
    if (reply->only_counts)
        reply_integer(base->out, (int64_t)combination->produced);
    if (reply->only_counts || reply->is_counted)
        return false;
    reply_set(base->out, combination->produced);
    reply->is_counted = true;
    /* It ends with the last member, and a scratch set is not gathered again. */
    combination->limit = combination->produced;
    combination->produced = combination->cursor = 0;
    combination->turn = combination->method == METHOD_GATHER ? combination->set_count : 0;
    return true;
}

static void release_reply(struct long_reply *base) {
    end(&CONTAINER_OF(base, struct combination_reply, base)->combination);
}

static size_t scratch_bytes(const struct long_reply *base) {
    const struct object *scratch = CONTAINER_OF(base, struct combination_reply, base)->combination.scratch;
    return scratch ? value_bytes(keyspace_memory(base->keyspace), scratch) : 0;
}

static void reply_member(void *out, const struct element *element) {
    reply_bulk(out, element->member);
}

static bool is_small(const struct call *call, const struct combination *combination) {
    size_t bytes = 0;
    for (size_t i = 0; i < combination->set_count && (!i || combination->operation == UNION); i++)
        bytes += value_bytes(call->memory, combination->sets[i]);
    return cost_of(combination) <= AT_ONCE_LOOK_UPS && bytes <= AT_ONCE_BYTES;
}

static void reply_combination(struct call *call, struct combination *combination, bool only_counts) {
    begin(combination, false);
    if (only_counts || (!long_reply_is_whole(call) && !is_small(call, combination))) {
        struct combination_reply reply = {.base = {.write = write_combination,
                                                   .release = release_reply,
                                                   .held_bytes = scratch_bytes,
                                                   .values = combination->sets,
                                                   .value_count = combination->set_count},
                                          .combination = *combination,
                                          .live_sets = combination->sets,
                                          .only_counts = only_counts};
        long_reply_run(call, &reply.base, sizeof reply);
    } else {
        struct output_mark mark = output_leave_mark(call->out);
        reply_set_at(call->out, mark, produce(combination, reply_member, call->out));
    }
    free_sets(call, combination);
}

static void reply_result(struct call *call, enum operation operation) {
    struct combination combination = {.operation = operation, .limit = SIZE_MAX};
    if (find_sets(call, &combination, call->argv + 1, call->argc - 1))
        reply_combination(call, &combination, false);
}

static void add_to_result(void *result, const struct element *element) {
    result_add(result, element);
}

struct storing {
    struct computation base;
    struct combination combination;
    bool sets_are_found;
};

static bool find_sources(struct call *call, struct storing *storing) {
    storing->sets_are_found = find_sets(call, &storing->combination, call->argv + 2, call->argc - 2);
    if (storing->sets_are_found)
        begin(&storing->combination, true);
    return storing->sets_are_found;
}

static bool build_result(struct result *result, void *context) {
    struct storing *storing = context;
    if (!storing->sets_are_found && !find_sources(result->call, storing))
        return false;
    storing->sets_are_found = false; /* room is made before another attempt */
    produce(&storing->combination, add_to_result, result);
    free_sets(result->call, &storing->combination);
    return true;
}

static bool store_some(struct computation *base, const struct object *const *sets, struct result *result) {
    struct combination *combination = &CONTAINER_OF(base, struct storing, base)->combination;
    hold_scratch(combination);
    combination->sets = sets;
    combination->visit = add_to_result;
    combination->context = result;
    return advance(combination);
}

static void release_storing(struct computation *base, struct keyspace *keyspace) {
    (void)keyspace;
    end(&CONTAINER_OF(base, struct storing, base)->combination);
}

static void store_result(struct call *call, enum operation operation, const char *event) {
    struct storing storing = {.base = {.step = store_some, .release = release_storing},
                              .combination = {.operation = operation, .limit = SIZE_MAX}};
    struct combination *combination = &storing.combination;
    if (!find_sources(call, &storing))
        return;
    struct large_task task = {&storing.base,          sizeof storing,       combination->sets,
                              combination->set_count, cost_of(combination), TYPE_SET};
    if (large_result_store(call, &task, call->argv[1], event))
        free_sets(call, combination);
    else
        result_store(call, call->argv[1], TYPE_SET, event, build_result, &storing);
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
    if (!parse_limit(call, 2 + (size_t)key_count, &limit))
        return;
    struct combination combination = {.operation = INTERSECTION, .limit = limit ? (size_t)limit : SIZE_MAX};
    if (find_sets(call, &combination, call->argv + 2, (size_t)key_count))
        reply_combination(call, &combination, true);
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
