/*
 * Places as Redis's scores: 26 bits each of longitude and latitude, interleaved. A prefix of a score is then a cell of
 * a grid, and the places in a cell are one range of a sorted set.
 */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RADIANS_PER_DEGREE (M_PI / 180)

enum {
    GEOHASH_TEXT_LENGTH = 11,
    GEOHASH_COVER_MAX = 9
};

/* In degrees. */
struct point {
    double longitude, latitude;
};

/* Scores from `low`, and below `high`. */
struct score_span {
    double low, high;
};

bool geohash_can_encode(struct point point);
uint64_t geohash_encode(struct point point);
/* The middle of the score's cell. Any score gives some point. */
struct point geohash_decode(double score);
/* The standard geohash, whose grid reaches the poles. */
void geohash_format(struct point point, char to[GEOHASH_TEXT_LENGTH]);

double geohash_distance_m(struct point from, struct point to);

/* The south-west and north-east corners around what lies within these distances of `centre`. */
void geohash_bound(struct point centre, double half_width_m, double half_height_m, struct point corners[2]);
/* Cells that cover an area within `radius_m` of `centre` and between `corners`, in the order in which Redis searches
   them. Returns their number. */
size_t geohash_cover(struct point centre, double radius_m, const struct point corners[2],
                     struct score_span spans[GEOHASH_COVER_MAX]);
/* The same for all that lies between `corners`, wherever `centre` is. */
size_t geohash_cover_rectangle(struct point centre, const struct point corners[2],
                               struct score_span spans[GEOHASH_COVER_MAX]);
