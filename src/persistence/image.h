/*
 * Streams a point-in-time RDB image to a sink, in steps and without fork. One runs at a time; requests wait in order.
 *
 * A full sink stops the sweep. Old values of keys that change meanwhile still queue, up to a bound, and then clients'
 * writes are postponed: so a sink that stays full has to be cancelled by its owner.
 */
#pragma once

#include "base/chain.h"
#include "base/slice.h"
#include "persistence/rdb/rdb.h"

struct images;

/* Start it zeroed but for the callbacks. They run between commands, and any of them may call images_cancel. */
struct image_sink {
    struct chain link;
    /* The cut: the image holds all changes before this call and none after. `header` has its defaults, to amend. */
    void (*begin)(struct image_sink *sink, struct rdb_header *header);
    /* The next bytes, usually some tens of KiB, which last only for the call. */
    void (*write)(struct image_sink *sink, struct slice bytes);
    /* Asked before each write. */
    bool (*is_full)(struct image_sink *sink);
    /* All has been written. The sink is its owner's again. */
    void (*end)(struct image_sink *sink);
    /* Optional. In place of `end`, when the image cannot be completed. */
    void (*fail)(struct image_sink *sink, const char *cause);
    uint64_t peak_bytes; /* the most that old values have taken while its image ran */
};

/* The cut comes as soon as the present command has ended and earlier images have. */
void images_request(struct images *images, struct image_sink *sink);
/* The sink hears no more, not even `end`. Does nothing to one that is neither waiting nor running. */
void images_cancel(struct images *images, struct image_sink *sink);
/* Call when a sink that was full has room again. */
void images_wake(struct images *images);
/* Whether an image is running or waiting. */
bool images_are_busy(const struct images *images);
/* Whether writes are being postponed. No gate holds a primary's stream back, so its reader should wait too. */
bool images_hold_writes(struct images *images);
