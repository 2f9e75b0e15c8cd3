/*
 * A rewrite has three stages, and the manifest on disk describes a good state through all of them.
 *
 *   preparing   a new increment is created. If the log is whole it joins the manifest, still empty.
 *   imaging     at the cut the writer switches to it, and the new base is written aside.
 *   committing  the manifest becomes the new base and that increment, and the old files go.
 */
#include "persistence/aof/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "persistence/aof/replay.h"

bool aof_files_open(struct aof_files *files, struct text *error) {
    if (files->directory >= 0)
        close(files->directory);
    files->directory = files_open_directory(files->directory_name, true, error);
    files->has_spare = false;
    return files->directory >= 0 &&
           file_lock_take(&files->lock, files->directory, files->stem, files->storage->instance->log, error) &&
           aof_manifest_read(&files->manifest, files->directory, files->stem, error);
}

bool aof_files_has_orphans(const struct aof_files *files) {
    struct dirent **entries;
    int count = scandirat(files->directory, ".", &entries, NULL, NULL);
    size_t stem_length = strlen(files->stem);
    bool has_base = false, has_commands = false, is_first = true;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        struct stat status;
        if (strncmp(name, files->stem, stem_length) == 0 && name[stem_length] == '.') {
            const char *suffix = name + stem_length;
            has_base |= strstr(suffix, ".base.") != NULL;
            is_first &= !strstr(suffix, ".base.") || strcmp(suffix, ".1.base.rdb") == 0;
            has_commands |=
                strstr(suffix, ".incr.") && fstatat(files->directory, name, &status, 0) == 0 && status.st_size;
        }
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
    return has_base && (has_commands || !is_first);
}

static int open_increment(const struct aof_files *files, const char *name, int flags, struct text *error) {
    int fd = openat(files->directory, name, O_WRONLY | O_APPEND | O_CLOEXEC | flags, FILE_MODE);
    if (fd < 0)
        files_fail(error, "open", name);
    return fd;
}

static bool write_manifest(const struct aof_files *files, struct text *error) {
    char name[FILE_NAME_SIZE];
    aof_manifest_name(files->stem, name);
    return files_replace(files->directory, name, text_slice(&files->manifest_text), error);
}

static void format_manifest(struct aof_files *files, const struct aof_manifest *manifest) {
    text_free(&files->manifest_text);
    aof_manifest_format(manifest, &files->manifest_text);
}

static bool add_first_increment(struct aof_files *files, struct text *error) {
    struct aof_part increment = aof_manifest_next(&files->manifest, files->stem, AOF_INCREMENT);
    int fd = open_increment(files, increment.name, O_CREAT | O_TRUNC, error);
    if (fd < 0)
        return false;
    close(fd);
    aof_manifest_add(&files->manifest, &increment);
    format_manifest(files, &files->manifest);
    return write_manifest(files, error);
}

bool aof_files_resume(struct aof_files *files, struct text *error) {
    if (!aof_manifest_last(&files->manifest, AOF_INCREMENT) && !add_first_increment(files, error))
        return false;
    struct aof_replay replay = {.directory = files->directory, .manifest = &files->manifest};
    uint64_t size;
    if (!aof_replay_measure(&replay, &files->base_bytes, &size, error))
        return false;
    int fd = open_increment(files, aof_manifest_last(&files->manifest, AOF_INCREMENT)->name, 0, error);
    if (fd < 0)
        return false;
    aof_writer_switch(files->writer, fd);
    files->other_bytes = (int64_t)(size - aof_writer_total_bytes(files->writer));
    files->is_whole = true;
    return true;
}

uint64_t aof_files_size(const struct aof_files *files) {
    return aof_writer_total_bytes(files->writer) + (uint64_t)files->other_bytes;
}

static void leave_rewrite(struct aof_files *files) {
    files->stage = REWRITE_NONE;
    image_file_cancel(&files->image);
    if (files->increment_fd >= 0)
        close(files->increment_fd);
    files->increment_fd = -1;
    if (!files->is_whole)
        aof_writer_close(files->writer);
}

static void fail_rewrite(struct aof_files *files) {
    leave_rewrite(files);
    attempts_end(&files->rewrites, false);
    log_write(files->storage->instance->log, LOG_LEVEL_WARNING, "Rewriting the append-only file failed: %s",
              files->error.data);
}

static void start_job(struct aof_files *files, enum rewrite_stage stage, void (*run)(struct disk_job *),
                      void (*done)(struct disk_job *)) {
    files->stage = stage;
    files->job = (struct disk_job){.run = run, .done = done};
    disk_submit(files->storage->disk, &files->job);
    if (files->blocks)
        disk_finish(files->storage->disk, &files->job);
}

static struct aof_manifest rewritten_manifest(const struct aof_files *files) {
    struct aof_manifest manifest = {{.memory = files->storage->instance->memory}};
    aof_manifest_add(&manifest, &files->base);
    if (files->goes_on)
        aof_manifest_add(&manifest, &files->increment);
    return manifest;
}

/* "STEM.7.base.rdb" and the like, also under a temporary name. Another server may have a longer stem here. */
static bool is_part_name(const char *stem, const char *name) {
    static const char *const endings[] = {".base.rdb", ".base.aof", ".incr.aof"};
    size_t stem_length = strlen(stem);
    name += strncmp(name, stem, stem_length) != 0 && strncmp(name, "temp-", 5) == 0 ? 5 : 0;
    if (strncmp(name, stem, stem_length) != 0 || name[stem_length] != '.')
        return false;
    const char *number = name + stem_length + 1, *ending = number + strspn(number, "0123456789");
    for (size_t i = 0; i < COUNT_OF(endings) && ending > number; i++) {
        if (strcmp(ending, endings[i]) == 0)
            return true;
    }
    return false;
}

/* What rewrites that were cut short have left. */
static void remove_orphans(const struct aof_files *files) {
    struct dirent **entries;
    int count = scandirat(files->directory, ".", &entries, NULL, NULL);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (is_part_name(files->stem, name) && strcmp(name, files->base.name) != 0 &&
            strcmp(name, files->increment.name) != 0)
            unlinkat(files->directory, name, 0);
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
}

static void run_commit(struct disk_job *job) {
    struct aof_files *files = CONTAINER_OF(job, struct aof_files, job);
    struct stat status;
    if (fstatat(files->directory, files->base.name, &status, 0) != 0) {
        files_fail(&files->error, "find", files->base.name);
        return;
    }
    files->new_base_bytes = (uint64_t)status.st_size;
    if (!write_manifest(files, &files->error))
        return;
    for (size_t i = 0; i < aof_manifest_count(&files->manifest); i++) {
        const char *name = aof_manifest_part(&files->manifest, i)->name;
        if (strcmp(name, files->increment.name) != 0)
            unlinkat(files->directory, name, 0);
    }
    remove_orphans(files);
}

static void end_commit(struct disk_job *job) {
    struct aof_files *files = CONTAINER_OF(job, struct aof_files, job);
    if (files->error.length) {
        fail_rewrite(files);
        return;
    }
    aof_manifest_free(&files->manifest);
    files->manifest = rewritten_manifest(files);
    files->base_bytes = files->new_base_bytes;
    files->other_bytes = (int64_t)(files->base_bytes - files->total_at_cut);
    /* The writer closes itself if it breaks. */
    files->is_whole = aof_writer_is_open(files->writer);
    if (files->is_whole && aof_writer_is_broken(files->writer))
        aof_writer_forgive(files->writer);
    leave_rewrite(files);
    attempts_end(&files->rewrites, true);
    log_write(files->storage->instance->log, LOG_LEVEL_NOTICE, "Background AOF rewrite finished successfully");
}

static void end_image(struct image_file *image, const char *error) {
    struct aof_files *files = CONTAINER_OF(image, struct aof_files, image);
    if (error) {
        text_printf(&files->error, "%s", error);
        fail_rewrite(files);
        return;
    }
    struct aof_manifest manifest = rewritten_manifest(files);
    format_manifest(files, &manifest);
    aof_manifest_free(&manifest);
    start_job(files, REWRITE_COMMITTING, run_commit, end_commit);
}

static void cut(struct image_file *image, struct rdb_header *header) {
    struct aof_files *files = CONTAINER_OF(image, struct aof_files, image);
    header->is_log_base = true;
    /* What came before the cut belongs in the old file: in the new one it would be applied twice. */
    if (files->is_whole && (!aof_writer_is_open(files->writer) || !aof_writer_flush(files->writer))) {
        text_printf(&files->error, "the present file cannot be written");
        fail_rewrite(files);
        return;
    }
    if (files->goes_on)
        aof_writer_switch(files->writer, files->increment_fd);
    files->increment_fd = -1;
    files->has_spare = false;
    files->total_at_cut = aof_writer_total_bytes(files->writer);
}

static void run_preparation(struct disk_job *job) {
    struct aof_files *files = CONTAINER_OF(job, struct aof_files, job);
    if (files->goes_on)
        files->increment_fd = open_increment(files, files->increment.name, O_CREAT | O_TRUNC, &files->error);
    if (files->increment_fd >= 0 && files->manifest_text.length)
        write_manifest(files, &files->error);
}

static void end_preparation(struct disk_job *job) {
    struct aof_files *files = CONTAINER_OF(job, struct aof_files, job);
    if (files->is_cancelled)
        return;
    int directory = files->error.length ? -1 : fcntl(files->directory, F_DUPFD_CLOEXEC, 0);
    if (directory < 0) {
        if (!files->error.length)
            files_fail(&files->error, "open the directory", files->directory_name);
        fail_rewrite(files);
        return;
    }
    files->stage = REWRITE_IMAGING;
    (files->blocks ? image_file_write_now : image_file_start)(&files->image, directory, files->base.name);
}

static void plan_rewrite(struct aof_files *files) {
    files->base = aof_manifest_next(&files->manifest, files->stem, AOF_BASE);
    if (!files->has_spare)
        files->increment = aof_manifest_next(&files->manifest, files->stem, AOF_INCREMENT);
    text_free(&files->manifest_text);
    if (!files->is_whole)
        return;
    if (!files->has_spare)
        aof_manifest_add(&files->manifest, &files->increment);
    files->has_spare = true;
    format_manifest(files, &files->manifest);
}

bool aof_files_rewrite(struct aof_files *files, bool goes_on, bool blocks, struct text *error) {
    CHECK(files->stage == REWRITE_NONE && (files->is_whole ? goes_on && !blocks : !aof_writer_is_open(files->writer)));
    files->goes_on = goes_on;
    files->blocks = blocks;
    files->is_cancelled = false;
    text_free(&files->error);
    attempts_begin(&files->rewrites);
    if (files->is_whole || aof_files_open(files, &files->error)) {
        plan_rewrite(files);
        start_job(files, REWRITE_PREPARING, run_preparation, end_preparation);
    } else {
        fail_rewrite(files);
    }
    if (files->stage != REWRITE_NONE || !files->error.length)
        return true;
    return text_fail(error, "%s", files->error.data);
}

void aof_files_abandon(struct aof_files *files) {
    files->is_cancelled = true;
    if (files->stage == REWRITE_PREPARING || files->stage == REWRITE_COMMITTING)
        disk_finish(files->storage->disk, &files->job);
    files->is_whole = false;
    leave_rewrite(files);
}

void aof_files_init(struct aof_files *files, struct storage *storage, struct aof_writer *writer) {
    *files = (struct aof_files){.storage = storage,
                                .writer = writer,
                                .directory = -1,
                                .manifest = {{.memory = storage->instance->memory}},
                                .rewrites = ATTEMPTS_NONE,
                                .increment_fd = -1,
                                .image = {.storage = storage, .begin = cut, .ended = end_image}};
}

void aof_files_free(struct aof_files *files) {
    aof_files_abandon(files);
    /* Temporary files are the lock holder's to remove. */
    disk_finish_all(files->storage->disk);
    file_lock_release(&files->lock);
    if (files->directory >= 0)
        close(files->directory);
    aof_manifest_free(&files->manifest);
    text_free(&files->manifest_text);
    text_free(&files->error);
}
