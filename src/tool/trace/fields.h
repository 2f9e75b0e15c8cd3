/* The values in a trace's columns, as people and spreadsheets write them. On false, `cause` says what is wrong. */
#pragma once

#include <stdint.h>

#include "base/text.h"

struct slice field_trim(struct slice field);
/* An empty field gives TRACE_UNKNOWN. `unit_ms` is what the header says, or 0 if it says nothing. */
bool field_parse_size(struct slice field, int64_t *bytes, struct text *cause);
bool field_parse_ttl(struct slice field, double unit_ms, int64_t *ttl_ms, struct text *cause);
/* A number, or a date and time that can be read in only one way. `has_decimal_commas` says that a comma cannot be
 * grouping thousands. */
bool field_parse_time(struct slice field, double unit_ms, bool has_decimal_commas, int64_t *time_ms,
                      struct text *cause);
/* Says: the NAME "field" COMPLAINT. Returns false. */
bool field_fail(struct text *cause, const char *name, struct slice field, const char *complaint);
