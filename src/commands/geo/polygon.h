/* The area of BYPOLYGON. As in Valkey, its edges are straight on a map of longitude and latitude, not on the globe. */
#pragma once

#include "commands/geo/geohash.h"

struct polygon {
    const struct point *vertices;
    size_t count;
    struct point corners[2]; /* south-west and north-east */
    struct point centroid;   /* of the vertices, on the globe; distances are measured from it */
};

/* Borrows the vertices. */
struct polygon polygon_of(const struct point *vertices, size_t count);
/* By the even-odd rule, so edges may cross. */
bool polygon_contains(const struct polygon *polygon, struct point point);
