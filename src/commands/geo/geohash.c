#include "commands/geo/geohash.h"

#include <math.h>

#include "base/check.h"

/* The reach of the Mercator projection, and the sphere that Redis measures on. */
#define LATITUDE_MAX 85.05112878
#define LONGITUDE_MAX 180.0
#define EDGE_DEGREES 1e-9
#define HALF_EQUATOR_M 20037726.37
#define EARTH_RADIUS_M 6372797.560856

enum {
    FULL_DEPTH = 26
};

/* In a grid of 2^depth by 2^depth. */
struct grid_cell {
    uint32_t column, row;
    int depth;
};

static const uint64_t lane_masks[] = {0x5555555555555555U, 0x3333333333333333U, 0x0f0f0f0f0f0f0f0fU,
                                      0x00ff00ff00ff00ffU, 0x0000ffff0000ffffU, 0x00000000ffffffffU};

static uint64_t spread_bits(uint64_t bits) {
    for (int level = 4; level >= 0; level--)
        bits = (bits | bits << (1 << level)) & lane_masks[level];
    return bits;
}

static uint32_t gather_even_bits(uint64_t bits) {
    bits &= lane_masks[0];
    for (int level = 0; level <= 4; level++)
        bits = (bits | bits >> (1 << level)) & lane_masks[level + 1];
    return (uint32_t)bits;
}

static uint64_t bits_of(struct grid_cell cell) {
    return spread_bits(cell.column) << 1 | spread_bits(cell.row);
}

static uint32_t index_of(double degrees, double most, int depth) {
    return (uint32_t)((degrees + most) / (2 * most) * (1 << depth));
}

static double degrees_of(double index, double most, int depth) {
    return index / (1 << depth) * (2 * most) - most;
}

static struct grid_cell cell_of(struct point point, double latitude_max, int depth) {
    return (struct grid_cell){index_of(point.longitude, LONGITUDE_MAX, depth),
                              index_of(point.latitude, latitude_max, depth), depth};
}

/* The south-west corner for a `side` of 0, and the north-east one for 1. */
static struct point corner_of(struct grid_cell cell, double side) {
    return (struct point){degrees_of(cell.column + side, LONGITUDE_MAX, cell.depth),
                          degrees_of(cell.row + side, LATITUDE_MAX, cell.depth)};
}

static struct grid_cell neighbour_of(struct grid_cell cell, int east, int north) {
    uint32_t mask = (1U << cell.depth) - 1;
    /* Longitude 180 has a column of its own beyond the grid, which a step north or south must stay in. */
    if (east)
        cell.column = (cell.column + (uint32_t)east) & mask;
    if (north)
        cell.row = (cell.row + (uint32_t)north) & mask;
    return cell;
}

bool geohash_can_encode(struct point point) {
    return fabs(point.longitude) <= LONGITUDE_MAX && fabs(point.latitude) <= LATITUDE_MAX;
}

uint64_t geohash_encode(struct point point) {
    return bits_of(cell_of(point, LATITUDE_MAX, FULL_DEPTH));
}

struct point geohash_decode(double score) {
    uint64_t bits = fabs(score) < 0x1p63 ? (uint64_t)(int64_t)score : 0;
    struct grid_cell cell = {gather_even_bits(bits >> 1), gather_even_bits(bits), FULL_DEPTH};
    struct point low = corner_of(cell, 0), high = corner_of(cell, 1);
    return (struct point){MIN((low.longitude + high.longitude) / 2, LONGITUDE_MAX),
                          MIN((low.latitude + high.latitude) / 2, LATITUDE_MAX)};
}

void geohash_format(struct point point, char to[GEOHASH_TEXT_LENGTH]) {
    static const char digits[] = "0123456789bcdefghjkmnpqrstuvwxyz";
    uint64_t bits = bits_of(cell_of(point, 90, FULL_DEPTH));
    for (int i = 1; i < GEOHASH_TEXT_LENGTH; i++)
        to[i - 1] = digits[bits >> (2 * FULL_DEPTH - 5 * i) & 31];
    /* Only two bits are left for the last digit, and Redis drops them. */
    to[GEOHASH_TEXT_LENGTH - 1] = digits[0];
}

/* By the haversine formula. */
double geohash_distance_m(struct point from, struct point to) {
    double from_latitude = from.latitude * RADIANS_PER_DEGREE, to_latitude = to.latitude * RADIANS_PER_DEGREE;
    double across = sin((to.longitude * RADIANS_PER_DEGREE - from.longitude * RADIANS_PER_DEGREE) / 2);
    if (across == 0)
        return EARTH_RADIUS_M * fabs(to_latitude - from_latitude);
    double along = sin((to_latitude - from_latitude) / 2);
    double haversine = along * along + cos(from_latitude) * cos(to_latitude) * across * across;
    return 2 * EARTH_RADIUS_M * asin(sqrt(MIN(haversine, 1)));
}

void geohash_bound(struct point centre, double half_width_m, double half_height_m, struct point corners[2]) {
    double height = half_height_m / EARTH_RADIUS_M / RADIANS_PER_DEGREE;
    /* A distance spans the most degrees on the side that is nearer the pole. */
    double poleward = centre.latitude < 0 ? centre.latitude - height : centre.latitude + height;
    double width = half_width_m / EARTH_RADIUS_M / cos(poleward * RADIANS_PER_DEGREE) / RADIANS_PER_DEGREE;
    corners[0] = (struct point){centre.longitude - width, centre.latitude - height};
    corners[1] = (struct point){centre.longitude + width, centre.latitude + height};
}

static int depth_for(double radius_m, double latitude) {
    if (radius_m == 0)
        return FULL_DEPTH;
    int depth = -1 - (fabs(latitude) > 66) - (fabs(latitude) > 80);
    for (; radius_m < HALF_EQUATOR_M; depth++)
        radius_m *= 2;
    return MAX(1, MIN(depth, FULL_DEPTH));
}

static bool neighbours_reach(struct grid_cell cell, const struct point corners[2]) {
    struct point low = corner_of(neighbour_of(cell, -1, -1), 0), high = corner_of(neighbour_of(cell, 1, 1), 1);
    return !(low.longitude > corners[0].longitude || low.latitude > corners[0].latitude ||
             high.longitude < corners[1].longitude || high.latitude < corners[1].latitude);
}

static bool needs_neighbour(struct grid_cell cell, const struct point corners[2], int east, int north) {
    struct point low = corner_of(cell, 0), high = corner_of(cell, 1);
    return cell.depth < 2 ||
           !((north < 0 && low.latitude < corners[0].latitude) || (north > 0 && high.latitude > corners[1].latitude) ||
             (east < 0 && low.longitude < corners[0].longitude) || (east > 0 && high.longitude > corners[1].longitude));
}

static size_t cover_around(struct grid_cell middle, const struct point corners[2],
                           struct score_span spans[GEOHASH_COVER_MAX]) {
    static const struct {
        int east, north;
    } steps[GEOHASH_COVER_MAX] = {{0, 0}, {0, 1}, {0, -1}, {1, 0}, {-1, 0}, {1, 1}, {-1, 1}, {1, -1}, {-1, -1}};
    size_t count = 0;
    for (size_t i = 0; i < GEOHASH_COVER_MAX; i++) {
        uint64_t bits = bits_of(neighbour_of(middle, steps[i].east, steps[i].north));
        int shift = 2 * (FULL_DEPTH - middle.depth);
        struct score_span span = {(double)(bits << shift), (double)((bits + 1) << shift)};
        bool is_wanted = needs_neighbour(middle, corners, steps[i].east, steps[i].north);
        /* In a coarse grid a step east and a step west end in the same cell. */
        for (size_t earlier = 0; earlier < count; earlier++)
            is_wanted &= spans[earlier].low != span.low;
        if (is_wanted)
            spans[count++] = span;
    }
    return count;
}

size_t geohash_cover(struct point centre, double radius_m, const struct point corners[2],
                     struct score_span spans[GEOHASH_COVER_MAX]) {
    struct grid_cell middle = cell_of(centre, LATITUDE_MAX, depth_for(radius_m, centre.latitude));
    if (middle.depth > 1 && !neighbours_reach(middle, corners))
        middle = cell_of(centre, LATITUDE_MAX, middle.depth - 1);
    return cover_around(middle, corners, spans);
}

size_t geohash_cover_rectangle(struct point centre, const struct point corners[2],
                               struct score_span spans[GEOHASH_COVER_MAX]) {
    double radius_m = 0;
    for (int corner = 0; corner < 4; corner++) {
        struct point point = {corners[corner / 2].longitude, corners[corner % 2].latitude};
        radius_m = MAX(radius_m, geohash_distance_m(centre, point));
    }
    /* The grid stops short of the poles, and its far edges belong to no cell. */
    centre = (struct point){MIN(centre.longitude, LONGITUDE_MAX - EDGE_DEGREES),
                            MAX(-LATITUDE_MAX, MIN(centre.latitude, LATITUDE_MAX - EDGE_DEGREES))};
    struct grid_cell middle = cell_of(centre, LATITUDE_MAX, depth_for(radius_m, centre.latitude));
    while (middle.depth > 1 && !neighbours_reach(middle, corners))
        middle = cell_of(centre, LATITUDE_MAX, middle.depth - 1);
    return cover_around(middle, corners, spans);
}
