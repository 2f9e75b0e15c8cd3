#include "server/machine.h"

#include <fcntl.h>
#include <sched.h>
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

static bool lists(struct slice names, const char *controller) {
    while (names.length) {
        if (slice_is(slice_cut(&names, ','), controller))
            return true;
    }
    return false;
}

/* From lines of "id:controllers:path". Version 2 names no controllers. */
static struct slice find_group(struct slice groups, const char *controller, bool version_2) {
    while (groups.length) {
        struct slice line = slice_cut(&groups, '\n');
        slice_cut(&line, ':');
        struct slice controllers = slice_cut(&line, ':');
        if (version_2 ? !controllers.length : lists(controllers, controller))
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

/* The number that is the file's word at `place`, or SIZE_MAX. */
static size_t read_number(struct slice folder, const char *name, size_t place) {
    struct text contents = read_file(folder, name);
    struct slice rest = text_slice(&contents), line = slice_cut(&rest, '\n');
    uint64_t number;
    for (; place; place--)
        slice_cut(&line, ' ');
    bool is_number = number_parse_unsigned(slice_cut(&line, ' '), &number);
    text_free(&contents);
    return is_number ? number : SIZE_MAX;
}

/* What one cgroup allows, or SIZE_MAX. */
typedef size_t limit_reader(struct slice folder, bool version_2);

/* Past memory.high the kernel throttles the process, which for a cache is as bad as being killed. */
static size_t read_memory_limit(struct slice folder, bool version_2) {
    size_t most = read_number(folder, version_2 ? "memory.max" : "memory.limit_in_bytes", 0);
    size_t high = version_2 ? read_number(folder, "memory.high", 0) : SIZE_MAX;
    return MIN(most, high);
}

/* In whole cores: a thread for a part of one would get the whole process throttled. */
static size_t read_cpu_limit(struct slice folder, bool version_2) {
    size_t quota_us = read_number(folder, version_2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
    size_t period_us = version_2 ? read_number(folder, "cpu.max", 1) : read_number(folder, "cpu.cfs_period_us", 0);
    return quota_us == SIZE_MAX || period_us == SIZE_MAX || !period_us ? SIZE_MAX : MAX(quota_us / period_us, 1);
}

/* Walks up from the folder until it has looked at the first `top_length` bytes of its path. */
static size_t least_limit(struct slice folder, size_t top_length, limit_reader *read_limit, bool version_2) {
    size_t least = SIZE_MAX;
    for (;;) {
        size_t limit = read_limit(folder, version_2);
        least = MIN(least, limit);
        if (folder.length <= top_length)
            return least;
        while (--folder.length > top_length && folder.data[folder.length] != '/')
            continue;
    }
}

/* "id parent device root mount-point options... - type source super-options" */
static size_t limit_under_mount(struct slice mount, struct slice groups, const char *controller,
                                limit_reader *read_limit) {
    struct slice fields[5];
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        fields[i] = slice_cut(&mount, ' ');
    while (mount.length && !slice_is(slice_cut(&mount, ' '), "-"))
        continue;
    struct slice type = slice_cut(&mount, ' ');
    slice_cut(&mount, ' ');
    bool version_2 = slice_is(type, "cgroup2");
    if (!version_2 && !(slice_is(type, "cgroup") && lists(mount, controller)))
        return SIZE_MAX;

    struct text root = unescape(fields[3]), folder = unescape(fields[4]);
    struct slice group = find_group(groups, controller, version_2);
    size_t top_length = folder.length, hidden = root.length > 1 ? root.length : 0, limit = SIZE_MAX;
    if (group.length >= hidden && memcmp(group.data, root.data, hidden) == 0 &&
        (group.length == hidden || group.data[hidden] == '/')) {
        text_append(&folder, (struct slice){group.data + hidden, group.length - hidden});
        limit = least_limit(text_slice(&folder), top_length, read_limit, version_2);
    }
    text_free(&root);
    text_free(&folder);
    return limit;
}

static size_t cgroup_limit(const char *process_path, const char *controller, limit_reader *read_limit) {
    struct text groups = read_file(slice_of(process_path), "cgroup");
    struct text mounts = read_file(slice_of(process_path), "mountinfo");
    size_t least = SIZE_MAX;
    for (struct slice rest = text_slice(&mounts); rest.length;) {
        size_t limit = limit_under_mount(slice_cut(&rest, '\n'), text_slice(&groups), controller, read_limit);
        least = MIN(least, limit);
    }
    text_free(&groups);
    text_free(&mounts);
    return least;
}

size_t machine_cgroup_limit_bytes(const char *process_path) {
    return cgroup_limit(process_path, "memory", read_memory_limit);
}

size_t machine_cgroup_cores(const char *process_path) {
    return cgroup_limit(process_path, "cpu", read_cpu_limit);
}

size_t machine_usable_cores(void) {
    cpu_set_t allowed;
    /* It fails only where there are more cores than the set can hold. */
    size_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (size_t)CPU_COUNT(&allowed) : CPU_SETSIZE;
    size_t quota = machine_cgroup_cores("/proc/self");
    return MIN(cores, quota);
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
