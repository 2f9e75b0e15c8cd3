/*
 * The list of the log's files, in Redis 7's layout: a base, then increments in order. A line is
 *
 *   file appendonly.aof.2.incr.aof seq 2 type i
 */
#pragma once

#include "memory/buffer.h"
#include "persistence/files.h"

enum aof_part_type {
    AOF_BASE = 'b',
    AOF_INCREMENT = 'i',
    AOF_HISTORY = 'h' /* replaced, and yet to be deleted */
};

struct aof_part {
    char name[FILE_NAME_SIZE];
    int64_t sequence;
    enum aof_part_type type;
};

/* Start from {{.memory = m}}. The base, if any, is first. */
struct aof_manifest {
    struct buffer parts;
};

void aof_manifest_name(const char *stem, char name[FILE_NAME_SIZE]);
/* Replaces the contents. A manifest that does not exist is empty. */
bool aof_manifest_read(struct aof_manifest *manifest, int directory, const char *stem, struct text *error);
void aof_manifest_add(struct aof_manifest *manifest, const struct aof_part *part);
/* A part that follows those of its type, and is not added yet. */
struct aof_part aof_manifest_next(const struct aof_manifest *manifest, const char *stem, enum aof_part_type type);
/* The last of this type, or NULL. */
const struct aof_part *aof_manifest_last(const struct aof_manifest *manifest, enum aof_part_type type);
void aof_manifest_format(const struct aof_manifest *manifest, struct text *to);
void aof_manifest_free(struct aof_manifest *manifest);

static inline size_t aof_manifest_count(const struct aof_manifest *manifest) {
    return manifest->parts.length / sizeof(struct aof_part);
}

static inline struct aof_part *aof_manifest_part(const struct aof_manifest *manifest, size_t index) {
    return (struct aof_part *)(void *)manifest->parts.data + index;
}
