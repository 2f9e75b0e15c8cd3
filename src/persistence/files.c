#include "persistence/files.h"

#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

bool files_fail(struct text *error, const char *verb, const char *name) {
    int cause = errno;
    char storage[128];
    text_printf(error, "cannot %s %s: %s", verb, name, strerror_r(cause, storage, sizeof storage));
    errno = cause;
    return false;
}

bool files_check_name(struct slice name, struct text *error) {
    if (!name.length || name.length > FILE_STEM_MAX)
        return text_fail(error, "a file's name takes 1 to %d bytes", FILE_STEM_MAX);
    if (memchr(name.data, '/', name.length) || memchr(name.data, '\\', name.length) ||
        memchr(name.data, 0, name.length) || slice_is(name, ".") || slice_is(name, ".."))
        return text_fail(error, "it can't be a path, just a filename");
    return true;
}

void files_temporary_name(const char *name, char temporary[FILE_NAME_SIZE]) {
    snprintf(temporary, FILE_NAME_SIZE, "temp-%.250s", name);
}

/* Some file systems cannot sync a directory, and say so with EINVAL. */
static bool sync_directory(int directory) {
    return fsync(directory) == 0 || errno == EINVAL;
}

static bool create_directory(const char *path, struct text *error) {
    if (mkdir(path, 0755) != 0)
        return errno == EEXIST || files_fail(error, "create the directory", path);
    int parent = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool is_synced = (parent >= 0 && sync_directory(parent)) || files_fail(error, "sync the parent of", path);
    if (parent >= 0)
        close(parent);
    return is_synced;
}

int files_open_directory(const char *path, bool create, struct text *error) {
    if (create && !create_directory(path, error))
        return -1;
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        files_fail(error, "open the directory", path);
    return fd;
}

int files_open_to_read(int directory, const char *name, uint64_t *size, struct text *error) {
    int fd = openat(directory, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0) {
        files_fail(error, "open", name);
    } else if (!S_ISREG(status.st_mode)) {
        text_printf(error, "%s is not a regular file", name);
    } else {
        *size = (uint64_t)status.st_size;
        return fd;
    }
    if (fd >= 0)
        close(fd);
    return -1;
}

bool files_exists(int directory, const char *name) {
    return faccessat(directory, name, F_OK, 0) == 0 || errno != ENOENT;
}

bool files_write(int fd, struct slice bytes) {
    for (size_t done = 0; done < bytes.length;) {
        ssize_t written = write(fd, bytes.data + done, bytes.length - done);
        if (written < 0 && errno != EINTR)
            return false;
        done += (size_t)MAX(written, 0);
    }
    return true;
}

bool files_publish(int directory, int fd, const char *temporary, const char *name, struct text *error) {
    if (fsync(fd) != 0)
        return files_fail(error, "sync", temporary);
    if (renameat(directory, temporary, directory, name) != 0)
        return files_fail(error, "replace", name);
    return sync_directory(directory) || files_fail(error, "sync the directory of", name);
}

bool files_replace(int directory, const char *name, struct slice contents, struct text *error) {
    char temporary[FILE_NAME_SIZE];
    files_temporary_name(name, temporary);
    int fd = openat(directory, temporary, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, FILE_MODE);
    if (fd < 0)
        return files_fail(error, "create", temporary);
    bool is_done = files_write(fd, contents) ? files_publish(directory, fd, temporary, name, error)
                                             : files_fail(error, "write", temporary);
    close(fd);
    if (!is_done)
        unlinkat(directory, temporary, 0);
    return is_done;
}

static bool is_named(int fd, int directory, const char *name) {
    struct stat opened, named;
    return fstat(fd, &opened) == 0 && fstatat(directory, name, &named, 0) == 0 && opened.st_dev == named.st_dev &&
           opened.st_ino == named.st_ino;
}

/* A holder removes the file as it lets go, so a lock counts only if the file still has its name. */
static int open_locked(int directory, const char *name, struct log *log) {
    for (;;) {
        int fd = openat(directory, name, O_RDWR | O_CREAT | O_CLOEXEC, FILE_MODE);
        if (fd < 0)
            return -1;
        int cause = flock(fd, LOCK_EX | LOCK_NB) == 0 ? 0 : errno;
        if (cause == ENOLCK || cause == ENOSYS || cause == EOPNOTSUPP) {
            log_write(log, LOG_LEVEL_WARNING,
                      "Cannot lock %s (%s). Going on without: make sure that no other server uses this directory", name,
                      strerror(cause));
            return fd;
        }
        if (!cause && is_named(fd, directory, name))
            return fd;
        close(fd);
        errno = cause;
        if (cause)
            return -1;
    }
}

bool file_lock_take(struct file_lock *lock, int directory, const char *name, struct log *log, struct text *error) {
    struct file_lock taken = {.is_held = true};
    snprintf(taken.name, sizeof taken.name, "%.250s.lock", name);
    if (lock->is_held && is_named(lock->fd, directory, taken.name))
        return true;
    taken.fd = open_locked(directory, taken.name, log);
    if (taken.fd < 0 && errno == EWOULDBLOCK) {
        text_printf(error, "%s is locked: it is in use by another server. Give each its own 'dir'", name);
        errno = EWOULDBLOCK;
        return false;
    }
    if (taken.fd < 0)
        return files_fail(error, "create", taken.name);
    file_lock_release(lock);
    taken.directory = fcntl(directory, F_DUPFD_CLOEXEC, 0);
    *lock = taken;
    return true;
}

void file_lock_release(struct file_lock *lock) {
    if (!lock->is_held)
        return;
    if (lock->directory >= 0) {
        if (is_named(lock->fd, lock->directory, lock->name))
            unlinkat(lock->directory, lock->name, 0);
        close(lock->directory);
    }
    close(lock->fd);
    lock->is_held = false;
}
