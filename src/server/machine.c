#include "server/machine.h"

#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/number.h"
#include "base/text.h"

int machine_open_residence(void) {
    return open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
}

bool machine_read_residence(int fd, struct residence *residence) {
    char line[128];
    ssize_t length = pread(fd, line, sizeof line, 0);
    struct slice rest = {line, (size_t)MAX(length, 0)};
    uint64_t resident, shared, page_bytes = (uint64_t)getpagesize();
    slice_cut(&rest, ' ');
    if (!number_parse_unsigned(slice_cut(&rest, ' '), &resident) ||
        !number_parse_unsigned(slice_cut(&rest, ' '), &shared))
        return false;
    *residence = (struct residence){resident * page_bytes, (resident - shared) * page_bytes};
    return true;
}

size_t machine_ram_bytes(void) {
    return (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)getpagesize();
}

/* Empty when it cannot be read. */
static struct text read_file(struct slice folder, const char *name) {
    struct text path = {0}, contents = {0};
    text_printf(&path, "%.*s/%s", (int)folder.length, folder.data, name);
    int fd = open(path.data, O_RDONLY | O_CLOEXEC);
    text_free(&path);
    if (fd < 0)
        return contents;
    char block[1024];
    for (ssize_t length; (length = read(fd, block, sizeof block)) > 0;)
        text_append(&contents, (struct slice){block, (size_t)length});
    close(fd);
    return contents;
}

static bool lists_memory(struct slice names) {
    while (names.length) {
        if (slice_is(slice_cut(&names, ','), "memory"))
            return true;
    }
    return false;
}

/* From lines of "id:controllers:path". Version 2 names no controllers. */
static struct slice find_group(struct slice groups, bool version_2) {
    while (groups.length) {
        struct slice line = slice_cut(&groups, '\n');
        slice_cut(&line, ':');
        struct slice controllers = slice_cut(&line, ':');
        if (version_2 ? !controllers.length : lists_memory(controllers))
            return line;
    }
    return SLICE("");
}

/* In mountinfo, a backslash starts three octal digits. */
static struct text unescape(struct slice path) {
    struct text plain = {0};
    text_append(&plain, slice_cut(&path, '\\'));
    while (path.length >= 3) {
        char byte = (char)((path.data[0] - '0') * 64 + (path.data[1] - '0') * 8 + (path.data[2] - '0'));
        text_append(&plain, (struct slice){&byte, 1});
        path = (struct slice){path.data + 3, path.length - 3};
        text_append(&plain, slice_cut(&path, '\\'));
    }
    return plain;
}

/* Walks up from the folder until it has looked at the first `top_length` bytes of its path. */
static size_t least_limit(struct slice folder, size_t top_length, const char *name) {
    size_t least = SIZE_MAX;
    for (;;) {
        struct text contents = read_file(folder, name);
        struct slice rest = text_slice(&contents);
        uint64_t limit;
        if (number_parse_unsigned(slice_cut(&rest, '\n'), &limit))
            least = MIN(least, limit);
        text_free(&contents);
        if (folder.length <= top_length)
            return least;
        while (--folder.length > top_length && folder.data[folder.length] != '/')
            continue;
    }
}

/* "id parent device root mount-point options... - type source super-options" */
static size_t limit_under_mount(struct slice mount, struct slice groups) {
    struct slice fields[5];
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        fields[i] = slice_cut(&mount, ' ');
    while (mount.length && !slice_is(slice_cut(&mount, ' '), "-"))
        continue;
    struct slice type = slice_cut(&mount, ' ');
    slice_cut(&mount, ' ');
    bool version_2 = slice_is(type, "cgroup2");
    if (!version_2 && !(slice_is(type, "cgroup") && lists_memory(mount)))
        return SIZE_MAX;

    struct text root = unescape(fields[3]), folder = unescape(fields[4]);
    struct slice group = find_group(groups, version_2);
    size_t top_length = folder.length, hidden = root.length > 1 ? root.length : 0, limit = SIZE_MAX;
    if (group.length >= hidden && memcmp(group.data, root.data, hidden) == 0 &&
        (group.length == hidden || group.data[hidden] == '/')) {
        text_append(&folder, (struct slice){group.data + hidden, group.length - hidden});
        limit = least_limit(text_slice(&folder), top_length, version_2 ? "memory.max" : "memory.limit_in_bytes");
        /* Past memory.high the kernel throttles the process, which for a cache is as bad as being killed. */
        size_t high = version_2 ? least_limit(text_slice(&folder), top_length, "memory.high") : SIZE_MAX;
        limit = MIN(limit, high);
    }
    text_free(&root);
    text_free(&folder);
    return limit;
}

size_t machine_cgroup_limit_bytes(const char *process_path) {
    struct text groups = read_file(slice_of(process_path), "cgroup");
    struct text mounts = read_file(slice_of(process_path), "mountinfo");
    size_t least = SIZE_MAX;
    for (struct slice rest = text_slice(&mounts); rest.length;) {
        size_t limit = limit_under_mount(slice_cut(&rest, '\n'), text_slice(&groups));
        least = MIN(least, limit);
    }
    text_free(&groups);
    text_free(&mounts);
    return least;
}

size_t machine_usable_bytes(void) {
    size_t container_bytes = machine_cgroup_limit_bytes("/proc/self"), ram_bytes = machine_ram_bytes();
    return MIN(container_bytes, ram_bytes);
}

bool machine_overcommit_is_strict(void) {
    struct text mode = read_file(SLICE("/proc/sys/vm"), "overcommit_memory");
    bool is_strict = mode.length && mode.data[0] == '2';
    text_free(&mode);
    return is_strict;
}
