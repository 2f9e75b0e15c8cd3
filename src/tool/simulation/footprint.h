/* Estimates the memory that all of a trace's keys would take, to within about a tenth. Start from {.value_bytes = n}.
 */
#pragma once

#include "tool/trace/trace.h"

enum {
    FOOTPRINT_REGISTERS = 128
};

struct footprint_estimate {
    int64_t value_bytes; /* where the trace gives no size */
    double highest[FOOTPRINT_REGISTERS];
};

/* A trace_visitor. */
void footprint_visit(void *context, const struct trace_request *request);
/* 0 for a trace of a few hundred keys. */
double footprint_bytes(const struct footprint_estimate *estimate);
