/* Random elements of a hash or a set. */
#pragma once

#include "base/random.h"
#include "types/collection.h"

struct sample {
    struct random *random;
    size_t count;  /* if `distinct`, no more than there are live elements */
    bool distinct; /* or else an element may come again */
    int64_t due_before_ms;
};

/* Visits `count` elements that are not due, all equally likely. There must be one. `memory` is for scratch space. */
void dictionary_sample(struct memory *memory, const struct object *object, const struct sample *sample,
                       element_visitor *visit, void *context);
