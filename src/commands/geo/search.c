/* GEOSEARCH and GEORADIUS, in all their forms. */
#include <math.h>
#include <stdlib.h>

#include "commands/common/plain_effects.h"
#include "commands/common/result.h"
#include "commands/geo/geo.h"
#include "commands/geo/polygon.h"
#include "commands/installers.h"
#include "memory/buffer.h"
#include "types/zset/zset.h"

enum search_form {
    FORM_RADIUS = 1 << 0, /* the centre and the radius come first, without keywords */
    FORM_BY_MEMBER = 1 << 1,
    FORM_MAY_STORE = 1 << 2,
    FORM_STORES = 1 << 3, /* the target comes before the source */
};

enum area_shape {
    SHAPE_NONE,
    SHAPE_CIRCLE,
    SHAPE_BOX,
    SHAPE_POLYGON
};

enum {
    POLYGON_VERTICES_MIN = 3
};

struct geo_query {
    struct call *call;
    unsigned form;
    struct slice source;
    const struct slice *target, *centre_member;
    bool has_centre_point;
    struct point centre;
    enum area_shape shape;
    double half_width, half_height, metres_per_unit;
    struct buffer vertices;
    struct polygon polygon;
    bool with_distance, with_hash, with_point, stores_distance, takes_any;
    int order; /* 1 for the nearest first, -1 for the furthest, or 0 */
    int64_t limit;
};

struct geo_match {
    struct slice member;
    double score, distance_m;
};

static bool refuse(struct call *call, const char *message) {
    call_error(call, "ERR %s", message);
    return false;
}

static bool parse_circle(struct geo_query *query, const struct slice words[2]) {
    struct call *call = query->call;
    if (!call_double(call, words[0], &query->half_width, "ERR need numeric radius"))
        return false;
    if (query->half_width < 0)
        return refuse(call, "radius cannot be negative");
    query->shape = SHAPE_CIRCLE;
    query->half_height = query->half_width;
    return geo_parse_unit(call, words[1], &query->metres_per_unit);
}

static bool parse_box(struct geo_query *query, const struct slice words[3]) {
    struct call *call = query->call;
    double width, height;
    if (!call_double(call, words[0], &width, "ERR need numeric width") ||
        !call_double(call, words[1], &height, "ERR need numeric height"))
        return false;
    if (width < 0 || height < 0)
        return refuse(call, "height or width cannot be negative");
    query->shape = SHAPE_BOX;
    query->half_width = width / 2;
    query->half_height = height / 2;
    return geo_parse_unit(call, words[2], &query->metres_per_unit);
}

/* Takes the count and the vertices, and returns how many words they were, or 0 after an error. */
static size_t parse_polygon(struct geo_query *query, const struct slice *words, size_t word_count) {
    struct call *call = query->call;
    int64_t count;
    if (!call_integer(call, words[0], &count, "ERR invalid number of vertices"))
        return 0;
    if (count < POLYGON_VERTICES_MIN || (uint64_t)count > (word_count - 1) / 2)
        return refuse(call, "GEOSEARCH BYPOLYGON must have at least 3 vertices");
    query->vertices.length = 0;
    struct point *vertices = buffer_extend(&query->vertices, (size_t)count * sizeof *vertices);
    for (int64_t i = 0; i < count; i++) {
        if (!geo_parse_point(call, &words[1 + 2 * i], &vertices[i]))
            return 0;
    }
    query->shape = SHAPE_POLYGON;
    query->polygon = polygon_of(vertices, (size_t)count);
    query->centre = query->polygon.centroid;
    query->metres_per_unit = 1;
    return 1 + 2 * (size_t)count;
}

static bool centre_on_member(struct geo_query *query, const struct object *zset, const struct slice *member) {
    struct zset_place place;
    query->centre_member = member;
    if (!zset)
        return true;
    if (!zset_find(zset, *member, &place)) {
        call_error(query->call, "ERR member %.*s does not exist", CALL_SHOWN(*member));
        return false;
    }
    query->centre = geohash_decode(place.score);
    return true;
}

static bool parse_switch(struct geo_query *query, struct slice word) {
    if (slice_is(word, "withdist"))
        query->with_distance = true;
    else if (slice_is(word, "withhash"))
        query->with_hash = true;
    else if (slice_is(word, "withcoord"))
        query->with_point = true;
    else if (slice_is(word, "any"))
        query->takes_any = true;
    else if (slice_is(word, "asc") || slice_is(word, "desc"))
        query->order = slice_is(word, "asc") ? 1 : -1;
    else if (query->form & FORM_STORES && slice_is(word, "storedist"))
        query->stores_distance = true;
    else
        return false;
    return true;
}

/* Each of these two returns how many words it took, or 0 after an error. `left` counts those after the first. */
static size_t parse_area_option(struct geo_query *query, const struct object *zset, const struct slice *words,
                                size_t left) {
    bool has_centre = query->centre_member || query->has_centre_point;
    bool takes_polygon = !has_centre && (query->shape == SHAPE_NONE || query->shape == SHAPE_POLYGON);
    if (left >= 2 && takes_polygon && slice_is(words[0], "bypolygon")) {
        size_t taken = parse_polygon(query, &words[1], left);
        return taken ? 1 + taken : 0;
    }
    if (!(query->form & FORM_RADIUS) && query->shape != SHAPE_POLYGON) {
        if (left >= 1 && !query->has_centre_point && slice_is(words[0], "frommember"))
            return centre_on_member(query, zset, &words[1]) ? 2 : 0;
        if (left >= 2 && !query->centre_member && slice_is(words[0], "fromlonlat")) {
            query->has_centre_point = true;
            return geo_parse_point(query->call, &words[1], &query->centre) ? 3 : 0;
        }
        if (left >= 2 && query->shape != SHAPE_BOX && slice_is(words[0], "byradius"))
            return parse_circle(query, &words[1]) ? 3 : 0;
        if (left >= 3 && query->shape != SHAPE_CIRCLE && slice_is(words[0], "bybox"))
            return parse_box(query, &words[1]) ? 4 : 0;
    }
    call_syntax_error(query->call);
    return 0;
}

static size_t parse_option(struct geo_query *query, const struct object *zset, const struct slice *words, size_t left) {
    if (parse_switch(query, words[0]))
        return 1;
    if (left >= 1 && slice_is(words[0], "count")) {
        bool is_valid = call_integer(query->call, words[1], &query->limit, NULL) &&
                        (query->limit > 0 || refuse(query->call, "COUNT must be > 0"));
        return is_valid ? 2 : 0;
    }
    if (left >= 1 && query->form & FORM_MAY_STORE && (slice_is(words[0], "store") || slice_is(words[0], "storedist"))) {
        query->target = &words[1];
        query->stores_distance = slice_is(words[0], "storedist");
        return 2;
    }
    return parse_area_option(query, zset, words, left);
}

static bool check_options(const struct geo_query *query) {
    struct call *call = query->call;
    if (query->target && (query->with_distance || query->with_hash || query->with_point))
        call_error(call, "ERR %s is not compatible with WITHDIST, WITHHASH and WITHCOORD options",
                   query->form & FORM_STORES ? "GEOSEARCHSTORE" : "STORE option in GEORADIUS");
    else if (!(query->form & FORM_RADIUS) && query->shape != SHAPE_POLYGON && !query->centre_member &&
             !query->has_centre_point)
        call_error(call, "ERR exactly one of FROMMEMBER or FROMLONLAT can be specified for %.*s",
                   CALL_SHOWN(call->argv[0]));
    else if (query->shape == SHAPE_NONE)
        call_error(call, "ERR exactly one of BYRADIUS, BYBOX and BYPOLYGON can be specified for %.*s",
                   CALL_SHOWN(call->argv[0]));
    else if (query->takes_any && !query->limit)
        refuse(call, "the ANY argument requires COUNT argument");
    return !call->failed;
}

/* Returns where the options start, or 0 after an error. */
static size_t parse_fixed_arguments(struct geo_query *query, const struct object *zset) {
    const struct slice *argv = query->call->argv;
    if (!(query->form & FORM_RADIUS))
        return query->form & FORM_STORES ? 3 : 2;
    if (!(query->form & FORM_BY_MEMBER))
        return geo_parse_point(query->call, &argv[2], &query->centre) && parse_circle(query, &argv[4]) ? 6 : 0;
    /* Redis does not look at the radius around a member of an absent key. */
    query->shape = SHAPE_CIRCLE;
    return !zset || (centre_on_member(query, zset, &argv[2]) && parse_circle(query, &argv[3])) ? 5 : 0;
}

static bool parse_query(struct geo_query *query, const struct object *zset) {
    struct call *call = query->call;
    size_t at = parse_fixed_arguments(query, zset), taken = at;
    for (; taken && at < call->argc; at += taken)
        taken = parse_option(query, zset, &call->argv[at], call->argc - at - 1);
    if (query->limit && !query->order && !query->takes_any)
        query->order = 1;
    return taken && check_options(query);
}

static bool is_inside(const struct geo_query *query, struct point point, double *distance_m) {
    double half_width_m = query->half_width * query->metres_per_unit;
    if (query->shape == SHAPE_POLYGON && !polygon_contains(&query->polygon, point))
        return false;
    if (query->shape == SHAPE_BOX) {
        struct point corner = {query->centre.longitude, point.latitude};
        if (geohash_distance_m(corner, query->centre) > query->half_height * query->metres_per_unit ||
            geohash_distance_m(point, corner) > half_width_m)
            return false;
    }
    *distance_m = geohash_distance_m(query->centre, point);
    return query->shape != SHAPE_CIRCLE || *distance_m <= half_width_m;
}

static int compare_matches(const void *left, const void *right, void *context) {
    const struct geo_match *a = left, *b = right;
    const struct geo_query *query = context;
    if (a->distance_m != b->distance_m)
        return a->distance_m < b->distance_m ? -query->order : query->order;
    return a->score != b->score ? (a->score < b->score ? -1 : 1) : slice_compare(a->member, b->member);
}

static size_t match_count(const struct buffer *matches) {
    return matches->length / sizeof(struct geo_match);
}

static const struct geo_match *match_at(const struct buffer *matches, size_t index) {
    return (const struct geo_match *)(void *)matches->data + index;
}

static void sort_and_cut(struct geo_query *query, struct buffer *matches) {
    if (query->order && matches->length)
        qsort_r(matches->data, match_count(matches), sizeof(struct geo_match), compare_matches, query);
    if (query->limit)
        matches->length = MIN(match_count(matches), (uint64_t)query->limit) * sizeof(struct geo_match);
}

static void search_span(struct geo_query *query, const struct object *zset, struct score_span span,
                        struct buffer *matches) {
    size_t rank = zset_count_before(zset, &(struct zset_bound){.by_score = true, .score = span.low});
    size_t end = zset_count_before(zset, &(struct zset_bound){.by_score = true, .score = span.high});
    struct zset_reader reader;
    if (rank < end)
        zset_read_from(&reader, zset, rank, ZSET_ASCENDING);
    for (; rank < end && !(query->takes_any && match_count(matches) == (uint64_t)query->limit); rank++) {
        struct geo_match match;
        match.member = zset_next(&reader, &match.score);
        if (!is_inside(query, geohash_decode(match.score), &match.distance_m))
            continue;
        buffer_append(matches, &match, sizeof match);
        /* The nearest few of very many need no more memory than a few. */
        if (query->limit && match_count(matches) / 4 > (uint64_t)query->limit)
            sort_and_cut(query, matches);
    }
}

static size_t cover_area(const struct geo_query *query, struct score_span spans[GEOHASH_COVER_MAX]) {
    if (query->shape == SHAPE_POLYGON)
        return geohash_cover_rectangle(query->centre, query->polygon.corners, spans);
    double unit_m = query->metres_per_unit;
    double radius = query->shape == SHAPE_BOX ? hypot(query->half_width, query->half_height) : query->half_width;
    struct point corners[2];
    geohash_bound(query->centre, query->half_width * unit_m, query->half_height * unit_m, corners);
    return geohash_cover(query->centre, radius * unit_m, corners, spans);
}

/* Free the result with buffer_free. */
static struct buffer search(struct geo_query *query, const struct object *zset) {
    struct buffer matches = {.memory = query->call->memory};
    if (!zset)
        return matches;
    struct score_span spans[GEOHASH_COVER_MAX];
    size_t span_count = cover_area(query, spans);
    for (size_t i = 0; i < span_count; i++)
        search_span(query, zset, spans[i], &matches);
    sort_and_cut(query, &matches);
    return matches;
}

static void reply_matches(struct geo_query *query, const struct object *zset) {
    struct call *call = query->call;
    struct buffer matches = search(query, zset);
    size_t details = (size_t)query->with_distance + query->with_hash + query->with_point;
    reply_array(call->out, match_count(&matches));
    for (size_t i = 0; i < match_count(&matches); i++) {
        const struct geo_match *match = match_at(&matches, i);
        if (details)
            reply_array(call->out, 1 + details);
        reply_bulk(call->out, match->member);
        if (query->with_distance)
            geo_reply_distance(call, match->distance_m / query->metres_per_unit);
        if (query->with_hash)
            reply_integer(call->out, (int64_t)match->score);
        if (query->with_point)
            geo_reply_point(call, geohash_decode(match->score));
    }
    buffer_free(&matches);
}

static bool copy_matches(struct result *result, void *context) {
    struct geo_query *query = context;
    struct entry entry;
    if (!call_write(query->call, query->source, TYPE_ZSET, &entry))
        return false;
    struct buffer matches = search(query, entry.object);
    for (size_t i = 0; i < match_count(&matches); i++) {
        const struct geo_match *match = match_at(&matches, i);
        double score = query->stores_distance ? match->distance_m / query->metres_per_unit : match->score;
        result_add(result, &(struct element){.member = match->member, .score = score});
    }
    buffer_free(&matches);
    return true;
}

static void store_matches(struct geo_query *query) {
    const char *event = query->form & FORM_STORES ? "geosearchstore" : "georadiusstore";
    result_store(query->call, *query->target, TYPE_ZSET, event, copy_matches, query);
    if (query->shape == SHAPE_POLYGON)
        plain_effects_offer(query->call, *query->target, PEER_REDIS_7 | PEER_REDIS_8);
}

static void run_query(struct call *call, unsigned form) {
    bool stores = form & FORM_STORES;
    struct geo_query query = {.call = call,
                              .form = form,
                              .source = call->argv[1 + stores],
                              .target = stores ? &call->argv[1] : NULL,
                              .vertices.memory = call->memory};
    struct entry entry;
    bool is_valid = call_read(call, query.source, TYPE_ZSET, &entry) && parse_query(&query, entry.object);
    if (is_valid && query.target)
        store_matches(&query);
    else if (is_valid)
        reply_matches(&query, entry.object);
    buffer_free(&query.vertices);
}

static void run_geosearch(struct call *call) {
    run_query(call, 0);
}

static void run_geosearchstore(struct call *call) {
    run_query(call, FORM_STORES);
}

static void run_georadius(struct call *call) {
    run_query(call, FORM_RADIUS | (call->command->row.flags & COMMAND_WRITE ? FORM_MAY_STORE : 0));
}

static void run_georadiusbymember(struct call *call) {
    run_query(call, FORM_RADIUS | FORM_BY_MEMBER | (call->command->row.flags & COMMAND_WRITE ? FORM_MAY_STORE : 0));
}

/* Of several targets the last one is written, under either keyword. */
static void keep_last_target(struct key_run *run, const struct slice *argv, size_t argc, const char *keyword) {
    run->count = 0;
    for (size_t at = 5; at + 1 < argc; at++) {
        if (slice_is(argv[at], "store") || slice_is(argv[at], "storedist")) {
            run->count = slice_is(argv[at], keyword);
            run->first = ++at;
        }
    }
}

static void find_store_target(struct key_run *run, const struct slice *argv, size_t argc) {
    keep_last_target(run, argv, argc, "store");
}

static void find_storedist_target(struct key_run *run, const struct slice *argv, size_t argc) {
    keep_last_target(run, argv, argc, "storedist");
}

/* clang-format off */
#define RADIUS_KEYS(from)                                                                                         \
    {KEY(1, KEY_READ),                                                                                            \
     {.flags = KEY_REPLACED, .first = (from), .step = 1, .keyword = "STORE", .adjust = find_store_target},        \
     {.flags = KEY_REPLACED, .first = (from), .step = 1, .keyword = "STOREDIST", .adjust = find_storedist_target}}
/* clang-format on */
#define AREA                                             \
    "[FROMMEMBER member|FROMLONLAT longitude latitude] " \
    "<BYRADIUS radius unit|BYBOX width height unit|BYPOLYGON numvertices longitude latitude [longitude latitude ...]>"
#define ORDER " [ASC|DESC] [COUNT count [ANY]]"
#define DETAILS " [WITHCOORD] [WITHDIST] [WITHHASH]"
#define TARGET " [STORE key|STOREDIST key]"

enum {
    STORES = COMMAND_WRITE | COMMAND_GROWS
};

static const struct command_row command_rows[] = {
    {"geosearch",
     run_geosearch,
     -7,
     COMMAND_READONLY,
     {KEY(1, KEY_READ)},
     "key " AREA ORDER DETAILS,
     "Returns the places in a circle, a box or a polygon."},
    {"geosearchstore",
     run_geosearchstore,
     -8,
     STORES,
     {KEY(1, KEY_REPLACED), KEY(2, KEY_READ)},
     "destination source " AREA ORDER " [STOREDIST]",
     "Stores the places in a circle, a box or a polygon under another key."},
    {"georadius", run_georadius, -6, STORES, RADIUS_KEYS(6), "key longitude latitude radius unit" DETAILS ORDER TARGET,
     "As GEOSEARCH with FROMLONLAT and BYRADIUS."},
    {"georadius_ro",
     run_georadius,
     -6,
     COMMAND_READONLY,
     {KEY(1, KEY_READ)},
     "key longitude latitude radius unit" DETAILS ORDER,
     "As GEORADIUS, but cannot store."},
    {"georadiusbymember", run_georadiusbymember, -5, STORES, RADIUS_KEYS(5),
     "key member radius unit" DETAILS ORDER TARGET, "As GEOSEARCH with FROMMEMBER and BYRADIUS."},
    {"georadiusbymember_ro",
     run_georadiusbymember,
     -5,
     COMMAND_READONLY,
     {KEY(1, KEY_READ)},
     "key member radius unit" DETAILS ORDER,
     "As GEORADIUSBYMEMBER, but cannot store."},
};

void geo_install_search(struct instance *instance) {
    command_table_add(instance->commands, GEO_GROUP, command_rows, COUNT_OF(command_rows), NULL);
}
