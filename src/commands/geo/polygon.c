#include "commands/geo/polygon.h"

#include <math.h>

struct polygon polygon_of(const struct point *vertices, size_t count) {
    struct point low = vertices[0], high = vertices[0];
    double x = 0, y = 0, z = 0;
    for (const struct point *vertex = vertices; vertex < vertices + count; vertex++) {
        low = (struct point){fmin(low.longitude, vertex->longitude), fmin(low.latitude, vertex->latitude)};
        high = (struct point){fmax(high.longitude, vertex->longitude), fmax(high.latitude, vertex->latitude)};
        double longitude = vertex->longitude * RADIANS_PER_DEGREE, latitude = vertex->latitude * RADIANS_PER_DEGREE;
        x += cos(latitude) * cos(longitude);
        y += cos(latitude) * sin(longitude);
        z += sin(latitude);
    }
    struct point centroid = {atan2(y, x) / RADIANS_PER_DEGREE, atan2(z, hypot(x, y)) / RADIANS_PER_DEGREE};
    return (struct polygon){vertices, count, {low, high}, centroid};
}

/* Whether the edge crosses the line that runs east from `point`. */
static bool passes_east_of(struct point from, struct point to, struct point point) {
    if ((from.latitude > point.latitude) == (to.latitude > point.latitude))
        return false;
    double width = to.longitude - from.longitude, height = to.latitude - from.latitude;
    return point.longitude < from.longitude + width * (point.latitude - from.latitude) / height;
}

bool polygon_contains(const struct polygon *polygon, struct point point) {
    const struct point *low = &polygon->corners[0], *high = &polygon->corners[1];
    if (point.longitude < low->longitude || point.longitude > high->longitude || point.latitude < low->latitude ||
        point.latitude > high->latitude)
        return false;
    bool is_inside = false;
    for (size_t i = 0, previous = polygon->count - 1; i < polygon->count; previous = i++)
        is_inside ^= passes_east_of(polygon->vertices[i], polygon->vertices[previous], point);
    return is_inside;
}
