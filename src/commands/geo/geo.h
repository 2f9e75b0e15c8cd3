/* What the files of geo commands share. One that returns false has replied with the error. */
#pragma once

#include "commands/geo/geohash.h"
#include "runtime/call.h"

#define GEO_GROUP "geo"

/* A longitude and a latitude. */
bool geo_parse_point(struct call *call, const struct slice words[2], struct point *point);
bool geo_parse_unit(struct call *call, struct slice word, double *metres_per_unit);
void geo_reply_point(struct call *call, struct point point);
void geo_reply_distance(struct call *call, double distance);
