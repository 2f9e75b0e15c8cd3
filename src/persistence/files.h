/* Plain operations on files, safe on any thread. Each names the file and the cause when it fails. */
#pragma once

#include <limits.h>
#include <stdint.h>

#include "base/text.h"

struct log;

enum {
    FILE_NAME_SIZE = NAME_MAX + 1,
    FILE_STEM_MAX = 200, /* leaves room for the prefixes and suffixes that names get */
    FILE_MODE = 0644,
};

/* Appends "cannot VERB NAME: " and errno's text, keeps errno, and returns false. */
bool files_fail(struct text *error, const char *verb, const char *name);
/* Whether a user's name is that of a file in the directory itself. */
bool files_check_name(struct slice name, struct text *error);
/* The name under which a file is written until it is whole. */
void files_temporary_name(const char *name, char temporary[FILE_NAME_SIZE]);

/* These two return a descriptor, or -1. */
int files_open_directory(const char *path, bool create, struct text *error);
int files_open_to_read(int directory, const char *name, uint64_t *size, struct text *error);
/* Also true when that cannot be told, so that opening it shows why. */
bool files_exists(int directory, const char *name);
/* False with errno. */
bool files_write(int fd, struct slice bytes);
/* Syncs the file, renames it and syncs its directory. */
bool files_publish(int directory, int fd, const char *temporary, const char *name, struct text *error);
/* Writes a small file aside, and publishes it. */
bool files_replace(int directory, const char *name, struct slice contents, struct text *error);

/* The sole right to write a file, held through NAME.lock beside it. Start from {0}. */
struct file_lock {
    bool is_held;
    int fd, directory;
    char name[FILE_NAME_SIZE];
};

/* Does nothing if it holds this file already; otherwise moves to it. errno is EWOULDBLOCK when another has it.
   A file system without locks, as some NFS mounts are, gets only a warning. */
bool file_lock_take(struct file_lock *lock, int directory, const char *name, struct log *log, struct text *error);
void file_lock_release(struct file_lock *lock);
