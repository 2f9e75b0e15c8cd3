/* A part of each snapshot that a module keeps outside the keyspace: records that are each an opcode and a string. */
#pragma once

#include "base/chain.h"
#include "base/text.h"

enum section_policy {
    SECTION_APPEND,  /* a record that is there already is an error */
    SECTION_REPLACE, /* it makes way */
    SECTION_FLUSH,   /* all that are there make way */
};

struct section_change {
    const struct slice *records;
    size_t count;
    enum section_policy policy;
    bool is_replayed; /* another server has taken them, so they are refused only if they must be */
};

typedef void record_visitor(void *context, struct slice record);

/* It is written in one go, at the cut, so it should stay small. */
struct section {
    struct chain link;
    unsigned opcode;
    void (*each)(const struct section *section, record_visitor *visit, void *context);
    /* Takes all the records or none. The error starts with its code. */
    bool (*change)(struct section *section, const struct section_change *change, struct text *error);
};

static inline struct section *section_of(struct chain *link) {
    return CONTAINER_OF(link, struct section, link);
}
