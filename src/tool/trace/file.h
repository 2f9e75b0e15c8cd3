/* A trace in a file: plain or compressed, in UTF-8 or in UTF-16 with a byte-order mark. */
#pragma once

#include "tool/trace/trace.h"

/* Streams the file, or standard input for "-", and draws a progress bar with this label. */
bool trace_read_file(const char *path, enum trace_format format, const char *label, trace_visitor *visit, void *context,
                     struct text *error);
