/* Unions, intersections and differences of sorted sets. A plain set takes part with scores of 1. */
#include <math.h>
#include <stdlib.h>

#include "commands/common/large_result.h"
#include "commands/common/plain_effects.h"
#include "commands/installers.h"
#include "commands/zsets/zsets.h"
#include "runtime/long_reply.h"
#include "types/dictionary/set.h"

enum operation {
    UNION,
    INTERSECTION,
    DIFFERENCE
};

enum outlet {
    OUTLET_REPLY,
    OUTLET_STORE,
    OUTLET_COUNT
};

enum aggregate {
    AGGREGATE_SUM,
    AGGREGATE_MIN,
    AGGREGATE_MAX,
    AGGREGATE_COUNT /* the sum of the weights */
};

enum {
    WALK_STEP = 256,
    FEW_SOURCES = 8, /* so few that a member can be looked up in them all */
};

struct source {
    size_t key_at;
    double weight;
    const struct object *object; /* NULL when absent */
    size_t count;
};

struct algebra {
    struct call *call;
    enum operation operation;
    enum outlet outlet;
    enum aggregate aggregate;
    bool with_scores;
    struct source *sources;
    size_t source_count;
    bool sources_are_found;
    bool strikes_out;
    size_t turn;     /* the source that is being walked, */
    uint64_t cursor; /* and how far */
    const struct source *walked;
    struct result *result; /* NULL when only counting */
    int64_t matches, match_limit;
};

static bool find_sources(struct algebra *algebra) {
    struct call *call = algebra->call;
    for (size_t i = 0; i < algebra->source_count; i++) {
        struct source *source = &algebra->sources[i];
        struct entry entry;
        if (call_find_to_read(call, call->argv[source->key_at], &entry) && object_type(entry.object) != TYPE_ZSET &&
            object_type(entry.object) != TYPE_SET) {
            call_type_error(call);
            return false;
        }
        source->object = entry.object;
        source->count = entry.object ? collection_type_of(entry.object)->count(entry.object) : 0;
    }
    algebra->sources_are_found = true;
    return true;
}

static bool parse_weights(struct algebra *algebra, const struct slice *weights) {
    for (size_t i = 0; i < algebra->source_count; i++) {
        if (!call_double(algebra->call, weights[i], &algebra->sources[i].weight, "ERR weight value is not a float"))
            return false;
    }
    return true;
}

static bool parse_aggregate(struct algebra *algebra, struct slice word) {
    static const char *const names[] = {
        [AGGREGATE_SUM] = "sum", [AGGREGATE_MIN] = "min", [AGGREGATE_MAX] = "max", [AGGREGATE_COUNT] = "count"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (slice_is(word, names[i])) {
            algebra->aggregate = (enum aggregate)i;
            return true;
        }
    }
    call_syntax_error(algebra->call);
    return false;
}

static bool parse_options(struct algebra *algebra, size_t at) {
    struct call *call = algebra->call;
    bool combines = algebra->operation != DIFFERENCE && algebra->outlet != OUTLET_COUNT, valid = true;
    for (; valid && at < call->argc; at++) {
        struct slice word = call->argv[at];
        size_t left = call->argc - at - 1;
        if (combines && left >= algebra->source_count && slice_is(word, "weights")) {
            valid = parse_weights(algebra, call->argv + at + 1);
            at += algebra->source_count;
        } else if (combines && left > 0 && slice_is(word, "aggregate")) {
            valid = parse_aggregate(algebra, call->argv[++at]);
        } else if (algebra->outlet == OUTLET_REPLY && slice_is(word, "withscores")) {
            algebra->with_scores = true;
        } else if (algebra->outlet == OUTLET_COUNT && left > 0 && slice_is(word, "limit")) {
            valid = call_integer_between(call, call->argv[++at], 0, INT64_MAX, &algebra->match_limit,
                                         "ERR LIMIT can't be negative");
        } else {
            call_syntax_error(call);
            valid = false;
        }
    }
    return valid;
}

static bool parse(struct algebra *algebra) {
    struct call *call = algebra->call;
    size_t keys_at = algebra->outlet == OUTLET_STORE ? 3 : 2;
    int64_t count;
    if (!call_integer(call, call->argv[keys_at - 1], &count, NULL))
        return false;
    if (count < 1) {
        call_error(call, "ERR at least 1 input key is needed for '%s' command", call->command->row.name);
        return false;
    }
    if ((size_t)count > call->argc - keys_at) {
        call_syntax_error(call);
        return false;
    }
    algebra->source_count = (size_t)count;
    algebra->sources = memory_allocate(call->memory, MEMORY_FIXED, algebra->source_count * sizeof(struct source));
    for (size_t i = 0; i < algebra->source_count; i++)
        algebra->sources[i] = (struct source){.key_at = keys_at + i, .weight = 1};
    return find_sources(algebra) && parse_options(algebra, keys_at + algebra->source_count);
}

static bool look_up(const struct source *source, struct slice member, double *score) {
    if (!source->object)
        return false;
    if (object_type(source->object) == TYPE_SET) {
        *score = 1;
        return set_contains(source->object, member);
    }
    struct zset_place place;
    zset_find(source->object, member, &place);
    *score = place.score;
    return place.found;
}

static double zero_if_nan(double score) {
    return isnan(score) ? 0 : score;
}

/* Of an element of the source that is being walked. */
static double weigh(const struct algebra *algebra, const struct source *source, double score) {
    return algebra->aggregate == AGGREGATE_COUNT ? source->weight : source->weight * score;
}

static double weighted_score(const struct algebra *algebra, const struct element *element) {
    const struct source *source = algebra->walked;
    return zero_if_nan(weigh(algebra, source, object_type(source->object) == TYPE_SET ? 1 : element->score));
}

static double combine(enum aggregate aggregate, double so_far, double score) {
    if (aggregate == AGGREGATE_SUM || aggregate == AGGREGATE_COUNT)
        return zero_if_nan(so_far + score);
    return (aggregate == AGGREGATE_MIN ? score < so_far : score > so_far) ? score : so_far;
}

static bool has_enough(const struct algebra *algebra) {
    return algebra->match_limit && algebra->matches == algebra->match_limit;
}

static void emit(struct algebra *algebra, struct slice member, double score) {
    if (algebra->result)
        result_add(algebra->result, &(struct element){.member = member, .score = score});
    else if (!has_enough(algebra))
        algebra->matches++;
}

/* Looks only in the last few of the sources that have been walked. */
static bool came_before(const struct algebra *algebra, struct slice member) {
    size_t walked = (size_t)(algebra->walked - algebra->sources);
    double score;
    for (size_t back = 1; back <= MIN(walked, FEW_SOURCES); back++) {
        if (look_up(algebra->walked - back, member, &score))
            return true;
    }
    return false;
}

/* Works a member's score out where it first comes, so that it is put in order once. */
static void unite_few(void *context, const struct element *element) {
    struct algebra *algebra = context;
    if (came_before(algebra, element->member))
        return;
    double total = weighted_score(algebra, element), score;
    for (const struct source *later = algebra->walked + 1; later < algebra->sources + algebra->source_count; later++) {
        if (look_up(later, element->member, &score))
            total = combine(algebra->aggregate, total, zero_if_nan(weigh(algebra, later, score)));
    }
    emit(algebra, element->member, total);
}

static void unite_many(void *context, const struct element *element) {
    struct algebra *algebra = context;
    struct result *result = algebra->result;
    double score = weighted_score(algebra, element);
    struct zset_place place;
    if (zset_find(result->object, element->member, &place)) {
        score = combine(algebra->aggregate, place.score, score);
        if (score != place.score)
            zset_put(keyspace_memory(result->keyspace), &result->object, &place, score);
    } else if (!result->missing_bytes || !came_before(algebra, element->member)) {
        emit(algebra, element->member, score);
    }
}

static void intersect(void *context, const struct element *element) {
    struct algebra *algebra = context;
    double total = weighted_score(algebra, element), score;
    for (size_t i = 1; i < algebra->source_count; i++) {
        if (!look_up(&algebra->sources[i], element->member, &score))
            return;
        total = combine(algebra->aggregate, total, weigh(algebra, &algebra->sources[i], score));
    }
    emit(algebra, element->member, total);
}

static void keep(void *context, const struct element *element) {
    emit(context, element->member, weighted_score(context, element));
}

static void keep_if_unique(void *context, const struct element *element) {
    struct algebra *algebra = context;
    double score;
    for (size_t i = 1; i < algebra->source_count; i++) {
        if (look_up(&algebra->sources[i], element->member, &score))
            return;
    }
    keep(algebra, element);
}

static void strike_out(void *context, const struct element *element) {
    struct algebra *algebra = context;
    struct zset_place place;
    if (zset_find(algebra->result->object, element->member, &place))
        zset_remove(keyspace_memory(algebra->result->keyspace), &algebra->result->object, &place);
}

/* A difference looks each member of the first source up in the others, unless they are so many that going through them
   is quicker. */
static bool strikes_out(const struct algebra *algebra) {
    enum {
        REMOVAL_COST = 4 /* in look-ups */
    };
    size_t total = 0;
    for (size_t i = 0; i < algebra->source_count; i++)
        total += algebra->sources[i].count;
    return algebra->sources[0].count * (algebra->source_count - 1) > REMOVAL_COST * total;
}

/* What is done with the elements of the source whose turn it is. NULL: there is no more to do. */
static element_visitor *visitor_for(const struct algebra *algebra) {
    if (algebra->turn == algebra->source_count || has_enough(algebra))
        return NULL;
    if (algebra->operation == UNION)
        return algebra->source_count <= FEW_SOURCES ? unite_few : unite_many;
    if (algebra->strikes_out)
        return algebra->turn ? strike_out : keep;
    return algebra->turn ? NULL : algebra->operation == INTERSECTION ? intersect : keep_if_unique;
}

/* Returns whether there may be more. */
static bool advance(struct algebra *algebra) {
    element_visitor *visit = visitor_for(algebra);
    if (!visit)
        return false;
    algebra->walked = &algebra->sources[algebra->turn];
    const struct object *object = algebra->walked->object;
    if (object) {
        size_t look_ups =
            visit == intersect || visit == keep_if_unique || visit == unite_few ? algebra->source_count : 1;
        size_t count = MIN(long_reply_step_elements(object), WALK_STEP / look_ups + 1);
        algebra->cursor = collection_type_of(object)->walk(object, algebra->cursor, count, visit, algebra);
    }
    algebra->turn += !algebra->cursor;
    return true;
}

/* Redis adds scores up in this order, on which their rounding depends. */
static int smallest_first(const void *left, const void *right) {
    const struct source *a = left, *b = right;
    if (a->count != b->count)
        return a->count < b->count ? -1 : 1;
    return (a->key_at > b->key_at) - (a->key_at < b->key_at);
}

static void begin(struct algebra *algebra) {
    if (algebra->operation != DIFFERENCE)
        qsort(algebra->sources, algebra->source_count, sizeof *algebra->sources, smallest_first);
    algebra->strikes_out = algebra->operation == DIFFERENCE && strikes_out(algebra);
    algebra->turn = algebra->cursor = 0;
}

static bool compute(struct result *result, void *context) {
    struct algebra *algebra = context;
    if (!algebra->sources_are_found && !find_sources(algebra))
        return false;
    algebra->sources_are_found = false; /* room is made before another attempt */
    begin(algebra);
    algebra->result = result;
    while (advance(algebra)) {
    }
    algebra->result = NULL;
    return true;
}

struct large_algebra {
    struct computation base;
    struct algebra algebra;
    struct source sources[];
};

static bool compute_some(struct computation *base, const struct object *const *objects, struct result *result) {
    struct large_algebra *large = CONTAINER_OF(base, struct large_algebra, base);
    struct algebra *algebra = &large->algebra;
    /* Frozen objects stay where they are. */
    for (size_t i = 0; algebra->sources != large->sources && i < algebra->source_count; i++)
        large->sources[i].object = objects[i];
    algebra->sources = large->sources;
    algebra->result = algebra->outlet == OUTLET_COUNT ? NULL : result;
    bool has_more = advance(algebra);
    base->count = algebra->matches;
    return has_more;
}

static void reply_with(struct algebra *algebra, struct result *result) {
    struct call *call = algebra->call;
    if (algebra->outlet == OUTLET_COUNT)
        reply_integer(call->out, algebra->matches);
    else
        zsets_reply(call, result->object, (struct ranks){0, zset_count(result->object)}, ZSET_ASCENDING,
                    zsets_layout_for(call, algebra->with_scores));
    result_discard(result);
}

/* False when it is to be done at once. */
static bool deliver_large(struct algebra *algebra) {
    struct call *call = algebra->call;
    size_t count = algebra->source_count, size = sizeof(struct large_algebra) + count * sizeof(struct source);
    begin(algebra);
    struct large_algebra *large = memory_allocate(call->memory, MEMORY_FIXED, size);
    const struct object **objects = memory_allocate(call->memory, MEMORY_FIXED, count * sizeof(struct object *));
    *large = (struct large_algebra){{.step = compute_some}, *algebra};
    large->algebra.call = NULL;
    large->algebra.sources = NULL;
    struct large_task task = {&large->base, size, objects, count, 0, TYPE_ZSET};
    for (size_t i = 0; i < count; i++) {
        large->sources[i] = algebra->sources[i];
        objects[i] = algebra->sources[i].object;
        task.elements += algebra->sources[algebra->operation == UNION ? i : 0].count;
    }
    struct result result;
    enum large_outcome outcome = LARGE_DECLINED;
    if (algebra->outlet != OUTLET_STORE)
        outcome = large_result_obtain(call, &task, &result, &algebra->matches);
    else if (large_result_store(call, &task, call->argv[1], call->command->row.name))
        outcome = LARGE_STARTED;
    if (outcome == LARGE_DONE)
        reply_with(algebra, &result);
    memory_free(call->memory, objects);
    memory_free(call->memory, large);
    return outcome != LARGE_DECLINED;
}

static void deliver(struct algebra *algebra) {
    struct call *call = algebra->call;
    if (deliver_large(algebra))
        return;
    if (algebra->outlet == OUTLET_STORE) {
        result_store(call, call->argv[1], TYPE_ZSET, call->command->row.name, compute, algebra);
        return;
    }
    struct result result = result_for_reply(call, TYPE_ZSET);
    compute(algebra->outlet == OUTLET_COUNT ? NULL : &result, algebra);
    reply_with(algebra, &result);
}

static void run(struct call *call, enum operation operation, enum outlet outlet) {
    struct algebra algebra = {.call = call, .operation = operation, .outlet = outlet};
    if (parse(&algebra))
        deliver(&algebra);
    if (outlet == OUTLET_STORE && algebra.aggregate == AGGREGATE_COUNT)
        plain_effects_offer(call, call->argv[1], PEER_REDIS_7 | PEER_VALKEY_9);
    memory_free(call->memory, algebra.sources);
}

static void run_zunion(struct call *call) {
    run(call, UNION, OUTLET_REPLY);
}

static void run_zunionstore(struct call *call) {
    run(call, UNION, OUTLET_STORE);
}

static void run_zinter(struct call *call) {
    run(call, INTERSECTION, OUTLET_REPLY);
}

static void run_zinterstore(struct call *call) {
    run(call, INTERSECTION, OUTLET_STORE);
}

static void run_zintercard(struct call *call) {
    run(call, INTERSECTION, OUTLET_COUNT);
}

static void run_zdiff(struct call *call) {
    run(call, DIFFERENCE, OUTLET_REPLY);
}

static void run_zdiffstore(struct call *call) {
    run(call, DIFFERENCE, OUTLET_STORE);
}

enum {
    STORES = COMMAND_WRITE | COMMAND_GROWS
};

#define SOURCES "numkeys key [key ...]"
#define WEIGHTED_SOURCES SOURCES " [WEIGHTS weight [weight ...]] [AGGREGATE SUM|MIN|MAX|COUNT]"

static const struct command_row command_rows[] = {
    {"zunion",
     run_zunion,
     -3,
     COMMAND_READONLY,
     {COUNTED_KEYS(1, KEY_READ)},
     WEIGHTED_SOURCES " [WITHSCORES]",
     "Returns the members that are in any of the sets."},
    {"zinter",
     run_zinter,
     -3,
     COMMAND_READONLY,
     {COUNTED_KEYS(1, KEY_READ)},
     WEIGHTED_SOURCES " [WITHSCORES]",
     "Returns the members that are in all of the sets."},
    {"zdiff",
     run_zdiff,
     -3,
     COMMAND_READONLY,
     {COUNTED_KEYS(1, KEY_READ)},
     SOURCES " [WITHSCORES]",
     "Returns the members that are only in the first set."},
    {"zintercard",
     run_zintercard,
     -3,
     COMMAND_READONLY,
     {COUNTED_KEYS(1, KEY_READ)},
     SOURCES " [LIMIT limit]",
     "Counts the members that are in all of the sets."},
    {"zunionstore",
     run_zunionstore,
     -4,
     STORES,
     {KEY(1, KEY_REPLACED), COUNTED_KEYS(2, KEY_READ)},
     "destination " WEIGHTED_SOURCES,
     "Stores a union."},
    {"zinterstore",
     run_zinterstore,
     -4,
     STORES,
     {KEY(1, KEY_REPLACED), COUNTED_KEYS(2, KEY_READ)},
     "destination " WEIGHTED_SOURCES,
     "Stores an intersection."},
    {"zdiffstore",
     run_zdiffstore,
     -4,
     STORES,
     {KEY(1, KEY_REPLACED), COUNTED_KEYS(2, KEY_READ)},
     "destination " SOURCES,
     "Stores a difference."},
};

void zsets_install_algebra(struct instance *instance) {
    command_table_add(instance->commands, ZSETS_GROUP, command_rows, COUNT_OF(command_rows), NULL);
}
