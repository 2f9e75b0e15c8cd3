/* The files of page/, which the build puts into the program. */
#pragma once

#include "base/slice.h"

struct page_file {
    const char *path; /* as "/page.js" */
    const char *type;
    struct slice content;
};

/* Ends with one that has no path. */
extern const struct page_file page_files[];
