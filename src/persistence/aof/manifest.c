#include "persistence/aof/manifest.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/number.h"
#include "base/words.h"

enum {
    MANIFEST_MAX_BYTES = MIB
};

void aof_manifest_name(const char *stem, char name[FILE_NAME_SIZE]) {
    snprintf(name, FILE_NAME_SIZE, "%.*s.manifest", FILE_STEM_MAX, stem);
}

void aof_manifest_add(struct aof_manifest *manifest, const struct aof_part *part) {
    size_t count = aof_manifest_count(manifest), place = part->type == AOF_BASE ? 0 : count;
    buffer_extend(&manifest->parts, sizeof *part);
    struct aof_part *at = aof_manifest_part(manifest, place);
    memmove(at + 1, at, (count - place) * sizeof *part);
    *at = *part;
}

const struct aof_part *aof_manifest_last(const struct aof_manifest *manifest, enum aof_part_type type) {
    for (size_t i = aof_manifest_count(manifest); i-- > 0;) {
        if (aof_manifest_part(manifest, i)->type == type)
            return aof_manifest_part(manifest, i);
    }
    return NULL;
}

static bool has_name(const struct aof_manifest *manifest, const char *name) {
    for (size_t i = 0; i < aof_manifest_count(manifest); i++) {
        if (strcmp(aof_manifest_part(manifest, i)->name, name) == 0)
            return true;
    }
    return false;
}

struct aof_part aof_manifest_next(const struct aof_manifest *manifest, const char *stem, enum aof_part_type type) {
    const struct aof_part *last = aof_manifest_last(manifest, type);
    struct aof_part part = {.sequence = last ? last->sequence : 0, .type = type};
    do {
        snprintf(part.name, sizeof part.name, "%.*s.%" PRId64 ".%s", FILE_STEM_MAX, stem, ++part.sequence,
                 type == AOF_BASE ? "base.rdb" : "incr.aof");
    } while (has_name(manifest, part.name));
    return part;
}

/* Pairs that it does not know, such as Redis 8's offsets, are passed over. */
static bool parse_part(const struct words *words, struct aof_part *part) {
    for (size_t i = 0; i + 1 < words->count; i += 2) {
        struct slice key = words->items[i], value = words->items[i + 1];
        if (slice_is(key, "file") && value.length < sizeof part->name && !strchr(value.data, '/'))
            memcpy(part->name, value.data, value.length + 1);
        else if (slice_is(key, "type") && value.length == 1)
            part->type = (enum aof_part_type)value.data[0];
        else if (slice_is(key, "seq") && !number_parse_integer(value, &part->sequence))
            return false;
    }
    return words->count % 2 == 0 && part->name[0] && part->sequence > 0 && part->sequence < INT64_MAX / 2 &&
           (part->type == AOF_BASE || part->type == AOF_INCREMENT || part->type == AOF_HISTORY);
}

/* Returns what is wrong with the line, or NULL. */
static const char *add_line(struct aof_manifest *manifest, struct slice line) {
    struct words words;
    if (line.length && line.data[0] == '#')
        return NULL;
    if (!words_split(&words, line))
        return "its quotes are unbalanced";
    struct aof_part part = {0};
    bool is_blank = !words.count, is_valid = parse_part(&words, &part);
    words_free(&words);
    if (!is_valid)
        return is_blank ? NULL : "it is not of the form 'file NAME seq NUMBER type b|i|h'";
    const struct aof_part *last = aof_manifest_last(manifest, part.type);
    if (last && part.type == AOF_BASE)
        return "it names a second base";
    if (last && part.type == AOF_INCREMENT && last->sequence >= part.sequence)
        return "its sequence number is out of order";
    aof_manifest_add(manifest, &part);
    return NULL;
}

static bool parse(struct aof_manifest *manifest, const char *name, struct slice rest, struct text *error) {
    for (size_t number = 1; rest.length; number++) {
        const char *end = memchr(rest.data, '\n', rest.length);
        size_t length = end ? (size_t)(end - rest.data) + 1 : rest.length;
        const char *fault = add_line(manifest, (struct slice){rest.data, length});
        if (fault)
            return text_fail(error, "%s, line %zu: %s", name, number, fault);
        rest = (struct slice){rest.data + length, rest.length - length};
    }
    return aof_manifest_last(manifest, AOF_BASE) || aof_manifest_last(manifest, AOF_INCREMENT) ||
           text_fail(error, "%s names no file", name);
}

bool aof_manifest_read(struct aof_manifest *manifest, int directory, const char *stem, struct text *error) {
    char name[FILE_NAME_SIZE];
    aof_manifest_name(stem, name);
    aof_manifest_free(manifest);
    if (!files_exists(directory, name))
        return true;
    uint64_t size;
    int fd = files_open_to_read(directory, name, &size, error);
    if (fd < 0)
        return false;
    struct buffer contents = {.memory = manifest->parts.memory, .kind = MEMORY_BUFFER};
    bool is_read;
    if (size > MANIFEST_MAX_BYTES)
        is_read = text_fail(error, "%s is too large to be a manifest", name);
    else if (read(fd, buffer_extend(&contents, size), size) != (ssize_t)size)
        is_read = files_fail(error, "read", name);
    else
        is_read = parse(manifest, name, buffer_slice(&contents), error);
    buffer_free(&contents);
    close(fd);
    return is_read;
}

static bool needs_quotes(const char *name) {
    for (; *name; name++) {
        if (*name <= ' ' || *name > '~' || strchr("\"'\\", *name))
            return true;
    }
    return false;
}

void aof_manifest_format(const struct aof_manifest *manifest, struct text *to) {
    for (size_t i = 0; i < aof_manifest_count(manifest); i++) {
        const struct aof_part *part = aof_manifest_part(manifest, i);
        text_printf(to, "file ");
        (needs_quotes(part->name) ? text_append_quoted : text_append)(to, slice_of(part->name));
        text_printf(to, " seq %" PRId64 " type %c\n", part->sequence, part->type);
    }
}

void aof_manifest_free(struct aof_manifest *manifest) {
    buffer_free(&manifest->parts);
}
