/* A container's memory limit, from a made-up /proc and cgroup tree in a temporary folder. */
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "server/machine.h"
#include "support/testing.h"

static int enter_folder(void **state) {
    char *folder = strdup(P_tmpdir "/ebb-cgroup-XXXXXX");
    *state = folder;
    return folder && mkdtemp(folder) ? chdir(folder) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static int remove_folder(void **state) {
    int status = nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return status;
}

static void write_file(const char *path, const char *contents) {
    struct text folder = {0};
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        text_append(&folder, (struct slice){path, (size_t)(slash - path)});
        mkdir(folder.data, 0700);
        text_free(&folder);
    }
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    assert_true(fputs(contents, file) >= 0);
    assert_int_equal(fclose(file), 0);
}

static void version_2_takes_the_least_limit_of_the_ancestors(void **state) {
    (void)state;
    write_file("mountinfo",
               "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 20 0:26 / the\\040tree rw shared:4 - cgroup2 none rw\n");
    write_file("cgroup", "0::/pod/app\n");
    write_file("the tree/pod/app/memory.max", "max\n");
    assert_int_equal(machine_cgroup_limit_bytes("."), SIZE_MAX);
    write_file("the tree/pod/memory.max", "2000\n");
    write_file("the tree/memory.max", "3000\n");
    assert_int_equal(machine_cgroup_limit_bytes("."), 2000);
    write_file("the tree/pod/app/memory.high", "1500\n");
    assert_int_equal(machine_cgroup_limit_bytes("."), 1500);
    write_file("cgroup", "0::/\n");
    assert_int_equal(machine_cgroup_limit_bytes("."), 3000);
}

static void version_1_is_found_where_only_the_container_is_mounted(void **state) {
    (void)state;
    write_file("mountinfo", "31 20 0:27 /docker/1 cpu rw - cgroup cgroup rw,cpu\n"
                            "32 20 0:28 /docker/1 memory rw - cgroup cgroup rw,memory\n");
    write_file("cgroup", "5:cpu:/other\n4:memory:/docker/1\n0::/\n");
    write_file("cpu/memory.limit_in_bytes", "1\n");
    write_file("memory/memory.limit_in_bytes", "4096\n");
    assert_int_equal(machine_cgroup_limit_bytes("."), 4096);
}

static void a_cpu_quota_counts_in_whole_cores(void **state) {
    (void)state;
    write_file("mountinfo", "30 20 0:26 / tree rw - cgroup2 none rw\n");
    write_file("cgroup", "0::/pod/app\n");
    write_file("tree/pod/app/cpu.max", "max 100000\n");
    assert_int_equal(machine_cgroup_cores("."), SIZE_MAX);
    write_file("tree/pod/cpu.max", "350000 100000\n");
    assert_int_equal(machine_cgroup_cores("."), 3);
    write_file("mountinfo", "31 20 0:27 / cpu rw - cgroup cgroup rw,cpu,cpuacct\n");
    write_file("cgroup", "5:cpu,cpuacct:/\n");
    write_file("cpu/cpu.cfs_period_us", "100000\n");
    write_file("cpu/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(machine_cgroup_cores("."), SIZE_MAX);
    write_file("cpu/cpu.cfs_quota_us", "50000\n");
    assert_int_equal(machine_cgroup_cores("."), 1);
}

static void without_proc_there_is_no_limit(void **state) {
    (void)state;
    assert_int_equal(machine_cgroup_limit_bytes("."), SIZE_MAX);
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_folder, remove_folder)

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_FOLDER(version_2_takes_the_least_limit_of_the_ancestors),
        IN_FOLDER(version_1_is_found_where_only_the_container_is_mounted),
        IN_FOLDER(a_cpu_quota_counts_in_whole_cores),
        IN_FOLDER(without_proc_there_is_no_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
