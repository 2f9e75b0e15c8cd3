/* The geo commands that work on single members. Their keys are sorted sets. */
#include "commands/geo/geo.h"

#include <stdio.h>

#include "base/number.h"
#include "commands/installers.h"
#include "memory/buffer.h"
#include "runtime/admission.h"
#include "types/zset/zset.h"

enum {
    WORDS_PER_PLACE = 3
};

bool geo_parse_point(struct call *call, const struct slice words[2], struct point *point) {
    if (!call_double(call, words[0], &point->longitude, NULL) || !call_double(call, words[1], &point->latitude, NULL))
        return false;
    if (geohash_can_encode(*point))
        return true;
    call_error(call, "ERR invalid longitude,latitude pair %f,%f", point->longitude, point->latitude);
    return false;
}

bool geo_parse_unit(struct call *call, struct slice word, double *metres_per_unit) {
    static const struct {
        const char *name;
        double metres;
    } units[] = {{"m", 1}, {"km", 1000}, {"ft", 0.3048}, {"mi", 1609.34}};
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (slice_is(word, units[i].name)) {
            *metres_per_unit = units[i].metres;
            return true;
        }
    }
    call_error(call, "ERR unsupported unit provided. please use M, KM, FT, MI");
    return false;
}

void geo_reply_point(struct call *call, struct point point) {
    reply_array(call->out, 2);
    reply_long_double(call->out, point.longitude);
    reply_long_double(call->out, point.latitude);
}

void geo_reply_distance(struct call *call, double distance) {
    char digits[NUMBER_DOUBLE_SIZE];
    (void)snprintf(digits, sizeof digits, "%.4f", distance);
    reply_bulk_text(call->out, digits);
}

struct geoadd_options {
    bool only_new, only_existing, counts_changes;
    size_t first; /* argument of the first place */
};

static bool parse_geoadd(struct call *call, struct geoadd_options *options) {
    for (options->first = 2; options->first < call->argc; options->first++) {
        struct slice word = call->argv[options->first];
        if (slice_is(word, "nx"))
            options->only_new = true;
        else if (slice_is(word, "xx"))
            options->only_existing = true;
        else if (slice_is(word, "ch"))
            options->counts_changes = true;
        else
            break;
    }
    size_t words = call->argc - options->first;
    if (words == 0 || words % WORDS_PER_PLACE || (options->only_new && options->only_existing)) {
        call_syntax_error(call);
        return false;
    }
    return true;
}

static bool parse_scores(struct call *call, size_t first, struct buffer *scores) {
    for (size_t at = first; at < call->argc; at += WORDS_PER_PLACE) {
        struct point point;
        if (!geo_parse_point(call, &call->argv[at], &point))
            return false;
        buffer_append(scores, &(double){(double)geohash_encode(point)}, sizeof(double));
    }
    return true;
}

static void add_places(struct call *call, const struct geoadd_options *options, const double *scores) {
    struct entry entry;
    int64_t added = 0, changed = 0;
    if (!call_write(call, call->argv[1], TYPE_ZSET, &entry))
        return;
    if (entry.object || !options->only_existing) {
        keyspace_edit(call->keyspace, &entry, TYPE_ZSET);
        for (size_t at = options->first; at < call->argc; at += WORDS_PER_PLACE, scores++) {
            struct zset_place place;
            bool exists = zset_find(entry.object, call->argv[at + 2], &place);
            if (exists ? options->only_new || place.score == *scores : options->only_existing)
                continue;
            zset_put(call->memory, &entry.object, &place, *scores);
            added += !exists;
            changed++;
        }
        call_commit(call, &entry, CHANGE_ZSET, changed ? "zadd" : NULL);
    }
    reply_integer(call->out, options->counts_changes ? changed : added);
}

static void run_geoadd(struct call *call) {
    struct geoadd_options options = {0};
    struct buffer scores = {.memory = call->memory};
    if (parse_geoadd(call, &options) && parse_scores(call, options.first, &scores) &&
        call_make_room(call, admission_room_needed(call) + scores.length))
        add_places(call, &options, (const double *)(void *)scores.data);
    buffer_free(&scores);
}

static bool find_point(const struct entry *entry, struct slice member, struct point *point) {
    struct zset_place place;
    if (!entry->object || !zset_find(entry->object, member, &place))
        return false;
    *point = geohash_decode(place.score);
    return true;
}

static void run_geopos(struct call *call) {
    struct entry entry;
    if (!call_read(call, call->argv[1], TYPE_ZSET, &entry))
        return;
    reply_array(call->out, call->argc - 2);
    for (size_t i = 2; i < call->argc; i++) {
        struct point point;
        if (find_point(&entry, call->argv[i], &point))
            geo_reply_point(call, point);
        else
            reply_null_array(call->out);
    }
}

static void run_geohash(struct call *call) {
    struct entry entry;
    if (!call_read(call, call->argv[1], TYPE_ZSET, &entry))
        return;
    reply_array(call->out, call->argc - 2);
    for (size_t i = 2; i < call->argc; i++) {
        struct point point;
        char text[GEOHASH_TEXT_LENGTH];
        if (find_point(&entry, call->argv[i], &point)) {
            geohash_format(point, text);
            reply_bulk(call->out, (struct slice){text, sizeof text});
        } else {
            reply_null(call->out);
        }
    }
}

static void run_geodist(struct call *call) {
    double metres_per_unit = 1;
    struct entry entry;
    struct point from, to;
    if (call->argc > 5) {
        call_syntax_error(call);
        return;
    }
    if ((call->argc == 5 && !geo_parse_unit(call, call->argv[4], &metres_per_unit)) ||
        !call_read(call, call->argv[1], TYPE_ZSET, &entry))
        return;
    if (find_point(&entry, call->argv[2], &from) && find_point(&entry, call->argv[3], &to))
        geo_reply_distance(call, geohash_distance_m(from, to) / metres_per_unit);
    else
        reply_null(call->out);
}

static const struct command_row command_rows[] = {
    {"geoadd",
     run_geoadd,
     -5,
     COMMAND_WRITE | COMMAND_GROWS,
     {KEY(1, KEY_UPDATED)},
     "key [NX|XX] [CH] longitude latitude member [longitude latitude member ...]",
     "Adds places to a sorted set, or moves them."},
    {"geopos",
     run_geopos,
     -2,
     COMMAND_READONLY,
     {KEY(1, KEY_READ)},
     "key [member [member ...]]",
     "Returns the longitude and latitude of places."},
    {"geohash",
     run_geohash,
     -2,
     COMMAND_READONLY,
     {KEY(1, KEY_READ)},
     "key [member [member ...]]",
     "Returns the geohashes of places."},
    {"geodist",
     run_geodist,
     -4,
     COMMAND_READONLY,
     {KEY(1, KEY_READ)},
     "key member1 member2 [M|KM|FT|MI]",
     "Returns the distance between two places."},
};

void geo_install(struct instance *instance) {
    command_table_add(instance->commands, GEO_GROUP, command_rows, COUNT_OF(command_rows), NULL);
}
