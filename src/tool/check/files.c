#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "audit/wording.h"
#include "base/readable.h"
#include "keyspace/room.h"
#include "persistence/rdb/format.h"
#include "persistence/rdb/load.h"
#include "runtime/section.h"
#include "tool/check/sources.h"
#include "tool/progress.h"

struct snapshot_check {
    struct move_review *review;
    struct rdb_survey survey;
    struct section functions;
    struct progress progress;
    uint64_t file_bytes, keys, data_bytes;
};

static void measure_key(struct rdb_survey *survey, uint32_t db, const struct object *object) {
    struct snapshot_check *check = CONTAINER_OF(survey, struct snapshot_check, survey);
    struct keyspace *keyspace = check->review->server->keyspace;
    /* The large values before this one are freed in steps. */
    while (room_pending_bytes(keyspace) && keyspace_upkeep_step(keyspace)) {
    }
    check->keys++;
    check->data_bytes += review_measure(check->review, object);
    check->review->last_db = MAX(check->review->last_db, db);
}

static void note_foreign_key(struct rdb_survey *survey, uint32_t db, struct slice key, const char *what) {
    review_add_key(CONTAINER_OF(survey, struct snapshot_check, survey)->review, what, db, key);
}

static bool try_functions(struct section *section, const struct section_change *change, struct text *error) {
    (void)error;
    for (size_t i = 0; i < change->count; i++)
        review_try_function(CONTAINER_OF(section, struct snapshot_check, functions)->review, change->records[i]);
    return true;
}

static bool show_progress(void *context, uint64_t offset) {
    struct snapshot_check *check = context;
    progress_update(&check->progress, (double)offset / (double)check->file_bytes, check->keys);
    return true;
}

static void check_snapshot(struct move_review *review, const char *path, int fd, uint64_t file_bytes) {
    struct snapshot_check check = {review,
                                   {measure_key, note_foreign_key},
                                   {.opcode = RDB_OPCODE_FUNCTION, .change = try_functions},
                                   progress_start("Reading", "keys"),
                                   .file_bytes = file_bytes};
    struct chain sections;
    struct text cause = {0};
    chain_init(&sections);
    chain_append(&sections, &check.functions.link);
    struct rdb_load load = {.keyspace = review->server->keyspace,
                            .sections = &sections,
                            .survey = &check.survey,
                            .progress = show_progress,
                            .context = &check};
    bool is_read = rdb_load_file(&load, fd, file_bytes, &cause);
    progress_clear(&check.progress);
    text_printf(&review->subjects, "The snapshot %s: %s.\n", wording_name(slice_of(path)).text,
                wording_counted(check.keys, "key").text);
    if (!is_read)
        review_add(review, AREA_DATA, true, "Ebb cannot read the snapshot to its end: %s", cause.data);
    if (is_read && check.data_bytes >= review->data_bytes) {
        review->has_data = true;
        review->keys = check.keys;
        review->data_bytes = check.data_bytes;
    }
    text_free(&cause);
}

/* A directory may well exist only on the machine that the file is for. */
static void note_objection(void *review, const char *message) {
    struct text shown = {0};
    if (readable_is_whole(slice_of(message)))
        text_append(&shown, slice_of(message));
    else
        readable_append(&shown, slice_of(message));
    review_add(review, strcasestr(message, "\"loadmodule\": ") ? AREA_MODULES : AREA_OPTIONS,
               !strcasestr(message, "\"dir\": "), "%s", shown.data);
    text_free(&shown);
}

static void note_idle_options(struct move_review *review) {
    struct text names = {0};
    for (size_t i = 0; i < options_count(review->server->options); i++) {
        const struct setting *setting = options_at(review->server->options, i);
        struct text value = {0};
        setting_format(setting, &value);
        if (setting->loaded && setting->row->flags & OPTION_NO_EFFECT &&
            !slice_equal(text_slice(&value), slice_of(setting->initial)))
            text_printf(&names, "%s%s", names.length ? ", " : "", setting->row->name);
        text_free(&value);
    }
    if (names.length)
        review_add(review, AREA_OPTIONS, false, "Ebb accepts these options, but they have no effect: %s", names.data);
    text_free(&names);
}

/* `dir` takes the process elsewhere, and later paths must still mean what the user meant. */
static bool check_configuration(struct move_review *review, const char *path, struct text *error) {
    int start = open(".", O_PATH | O_CLOEXEC);
    bool is_read = configuration_check_file(review->server->options, path, note_objection, review, error);
    text_printf(&review->subjects, "The configuration %s.\n", wording_name(slice_of(path)).text);
    note_idle_options(review);
    is_read = is_read && (fchdir(start) == 0 || text_fail(error, "cannot go back to the working directory"));
    close(start);
    return is_read;
}

/* By gzip, zstd, xz, bzip2 or zip, as backups often are. */
static bool is_compressed(struct slice head) {
    static const char *const magics[] = {"\x1f\x8b", "\x28\xb5\x2f\xfd", "\3757zXZ", "BZh", "PK\3\4"};
    for (size_t i = 0; i < COUNT_OF(magics); i++) {
        if (slice_starts_with(head, slice_of(magics[i])))
            return true;
    }
    return false;
}

bool check_file(struct move_review *review, const char *path, struct text *error) {
    char start[RDB_MAGIC_BYTES];
    struct stat status;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd >= 0 && fstat(fd, &status) == 0 ? pread(fd, start, sizeof start, 0) : -1;
    bool is_read = length >= 0 || text_fail(error, "cannot read %s: %s", path, strerror(errno));
    struct slice head = {start, (size_t)MAX(length, 0)};
    if (is_read && rdb_has_magic(head))
        check_snapshot(review, path, fd, (uint64_t)status.st_size);
    else if (is_read && (slice_starts_with(head, SLICE("*")) || slice_starts_with(head, SLICE("file "))))
        is_read = text_fail(error, "%s is part of an append-only file; check its server, or a snapshot of that", path);
    else if (is_read && is_compressed(head))
        is_read = text_fail(error, "%s is compressed; unpack it first", path);
    else if (is_read)
        is_read = check_configuration(review, path, error);
    if (fd >= 0)
        close(fd);
    return is_read;
}
