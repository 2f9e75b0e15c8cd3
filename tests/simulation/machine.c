#include "machine.h"

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define START_MS INT64_C(1800000000000)

static struct machine machine;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker chooses these names. */
int __real_clock_gettime(clockid_t clock, struct timespec *now);
ssize_t __real_write(int fd, const void *bytes, size_t size);
ssize_t __real_writev(int fd, const struct iovec *vectors, int count);
int __wrap_clock_gettime(clockid_t clock, struct timespec *now);
int __wrap_getentropy(void *bytes, size_t size);
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument);
ssize_t __wrap_write(int fd, const void *bytes, size_t size);
ssize_t __wrap_writev(int fd, const struct iovec *vectors, int count);
int __wrap_fsync(int fd);
int __wrap_fdatasync(int fd);
int __wrap_sync_file_range(int fd, off_t offset, off_t size, unsigned flags);

struct machine *machine_boot(uint64_t seed) {
    machine = (struct machine){.wall_ms = START_MS, .monotonic_ms = 1000, .entropy = {seed}};
    return &machine;
}

double machine_real_seconds(void) {
    struct timespec now;
    __real_clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *now) {
    int64_t ms = clock == CLOCK_REALTIME ? machine.wall_ms : machine.monotonic_ms;
    *now = (struct timespec){ms / 1000, ms % 1000 * 1000000};
    return 0;
}

int __wrap_getentropy(void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        ((unsigned char *)bytes)[i] = (unsigned char)random_next(&machine.entropy);
    return 0;
}

/* The disk's jobs then run on the caller's thread, and are reported when the loop's timers next fire. */
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument) {
    (void)thread, (void)attributes, (void)run, (void)argument;
    return EAGAIN;
}

static int fail_with(int cause) {
    machine.disk_failures++;
    errno = cause;
    return -1;
}

ssize_t __wrap_write(int fd, const void *bytes, size_t size) {
    if (machine.disk != DISK_FULL || fd <= STDERR_FILENO || !size)
        return __real_write(fd, bytes, size);
    bool takes_part = random_below(&machine.entropy, 4) == 0;
    return takes_part ? __real_write(fd, bytes, 1 + random_below(&machine.entropy, size)) : fail_with(ENOSPC);
}

ssize_t __wrap_writev(int fd, const struct iovec *vectors, int count) {
    return machine.disk == DISK_FULL ? __wrap_write(fd, vectors->iov_base, vectors->iov_len)
                                     : __real_writev(fd, vectors, count);
}

int __wrap_fsync(int fd) {
    (void)fd;
    return machine.disk == DISK_SYNC_FAILS ? fail_with(EIO) : 0;
}

int __wrap_fdatasync(int fd) {
    return __wrap_fsync(fd);
}

int __wrap_sync_file_range(int fd, off_t offset, off_t size, unsigned flags) {
    (void)offset, (void)size, (void)flags;
    return __wrap_fsync(fd);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
