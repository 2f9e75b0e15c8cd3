/* Replies, in the output's version of RESP. */
#pragma once

#include <stdint.h>

#include "protocol/output.h"

void reply_ok(struct output *output);
/* In these two, line breaks become spaces. An error starts with its code; commands use call_error, which counts it. */
void reply_status(struct output *output, struct slice status);
void reply_error(struct output *output, struct slice message);
void reply_integer(struct output *output, int64_t value);
void reply_bulk(struct output *output, struct slice bytes);
void reply_bulk_text(struct output *output, const char *text);
void reply_bulk_integer(struct output *output, int64_t value);
/* In RESP2: two bulk strings, an integer, a bulk string. */
void reply_double(struct output *output, double value);
void reply_long_double(struct output *output, long double value); /* without an exponent */
void reply_bool(struct output *output, bool value);
void reply_verbatim(struct output *output, struct slice text);
void reply_null(struct output *output);
void reply_null_array(struct output *output);

/* Headers. In RESP2 all are arrays, and a map's is twice as long. */
void reply_array(struct output *output, size_t count);
void reply_map(struct output *output, size_t pairs);
void reply_set(struct output *output, size_t count);
void reply_push(struct output *output, size_t count);

/* For a count that is known only afterwards: output_leave_mark, the elements, then one of these. */
void reply_array_at(struct output *output, struct output_mark mark, size_t count);
void reply_map_at(struct output *output, struct output_mark mark, size_t pairs);
void reply_set_at(struct output *output, struct output_mark mark, size_t count);
