/* Reads a file that may be gzip. libarchive would do that too, but does not look at gzip's checksum. */
#pragma once

#include <stdint.h>

#include "base/slice.h"

struct gzip_reader *gzip_reader_create(int descriptor);
void gzip_reader_destroy(struct gzip_reader *reader);
/* The next bytes, inflated if the file is gzip, and valid until the next call; none at the end. Returns NULL, or what
   is wrong. */
const char *gzip_reader_next(struct gzip_reader *reader, struct slice *bytes);
/* Of the file. */
uint64_t gzip_reader_offset(const struct gzip_reader *reader);
