/* What the kernel says about memory and cores. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct residence {
    size_t total_bytes;
    size_t anonymous_bytes; /* without mapped files */
};

/* A descriptor for machine_read_residence, or -1. */
int machine_open_residence(void);
bool machine_read_residence(int fd, struct residence *residence);

size_t machine_ram_bytes(void);
/* The least memory limit of this process's cgroup and its ancestors, v1 or v2, or SIZE_MAX. `process_path` is the
   process's folder in /proc. */
size_t machine_cgroup_limit_bytes(const char *process_path);
/* The lesser of this process's limit and the RAM. */
size_t machine_usable_bytes(void);
/* The same two for CPU time, in whole cores and at least one. The second also obeys the process's affinity. */
size_t machine_cgroup_cores(const char *process_path);
size_t machine_usable_cores(void);
/* Whether the kernel counts reserved addresses as used memory. */
bool machine_overcommit_is_strict(void);
