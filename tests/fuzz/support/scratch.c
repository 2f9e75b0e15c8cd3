#include "fuzz/support/scratch.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "persistence/files.h"

static char path[PATH_MAX];
static int previous;

static int open_directory(const char *name) {
    int fd = open(name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    CHECK(fd >= 0);
    return fd;
}

void scratch_enter(void) {
    const char *parent = getenv("TMPDIR");
    (void)snprintf(path, sizeof path, "%s/ebb-fuzz-XXXXXX", parent ? parent : P_tmpdir);
    CHECK(mkdtemp(path));
    previous = open_directory(".");
    int fd = open_directory(path);
    CHECK(fchdir(fd) == 0 && close(fd) == 0);
}

void scratch_write(const char *name, struct slice contents) {
    int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, FILE_MODE);
    CHECK(fd >= 0 && files_write(fd, contents) && close(fd) == 0);
}

static int remove_entry(const char *name, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    return remove(name);
}

void scratch_leave(void) {
    CHECK(fchdir(previous) == 0 && close(previous) == 0);
    CHECK(nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS) == 0);
}
