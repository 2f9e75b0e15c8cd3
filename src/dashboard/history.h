/* The last quarter of an hour, second by second, so that the page opens with its charts drawn. */
#pragma once

#include "base/markup.h"
#include "runtime/instance.h"

struct metric_history;

struct metric_history *history_create(struct instance *instance);
/* `history` may be NULL. */
void history_destroy(struct metric_history *history);
/* Call at each tick. */
void history_tick(struct metric_history *history);
/* Samples are numbered from 1. Writes the fields "samples", the first few after the number `after`; "last", the number
   to go on from; and "more". */
void history_write(const struct metric_history *history, uint64_t after, struct json *json);
