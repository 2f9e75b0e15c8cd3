/* An image saved to a file: in the background, or at once. */
#pragma once

#include "persistence/image.h"
#include "persistence/storage.h"

/* Set the first three, and leave the rest zero. */
struct image_file {
    struct storage *storage;
    /* The cut, as in struct image_sink. It may cancel a background save. */
    void (*begin)(struct image_file *file, struct rdb_header *header);
    /* The file is in place, unless `error` says why not. */
    void (*ended)(struct image_file *file, const char *error);

    struct image_sink sink;
    struct temp_file *temp_file;
};

/* Both take over `directory`. The second blocks, and has called `ended` when it returns; it needs no snapshot, so it
   works while another image runs. */
void image_file_start(struct image_file *file, int directory, const char *name);
void image_file_write_now(struct image_file *file, int directory, const char *name);
/* Without `ended`. Does nothing unless it is running. */
void image_file_cancel(struct image_file *file);

static inline bool image_file_is_running(const struct image_file *file) {
    return file->temp_file != NULL;
}

/* Whether it has yet to be cut. */
static inline bool image_file_is_waiting(const struct image_file *file) {
    return chain_is_linked(&file->sink.link);
}
