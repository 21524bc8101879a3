/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The memory that a region may take, in a made-up tree of cgroups. */
#include <ftw.h>
#include <glib.h>
#include <stdio.h>
#include <sys/sysinfo.h>

#include "contrib/libhotgres/memory.h"
#include "tests/unit/main.h"

static void put(const char *root, const char *name, const char *text)
{
    g_autofree char *path = g_build_filename(root, name, nullptr);
    g_autofree char *directory = g_path_get_dirname(path);

    g_mkdir_with_parents(directory, 0700);
    ck_assert(g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE,
                                       0600, nullptr));
}

static int remove_entry(const char *path, const struct stat *, int,
                        struct FTW *)
{
    return remove(path);
}

START_TEST(the_least_limit_counts)
{
    g_autofree char *root = g_dir_make_tmp(nullptr, nullptr);
    struct sysinfo host;

    sysinfo(&host);
    ck_assert_uint_eq(memory_limit(root), host.totalram * host.mem_unit);
    put(root, "proc/self/cgroup", "0::/job_1/step_0/task_0\n");
    put(root, "sys/fs/cgroup/job_1/step_0/task_0/memory.max", "max\n");
    ck_assert_uint_eq(memory_limit(root), host.totalram * host.mem_unit);
    put(root, "sys/fs/cgroup/job_1/step_0/memory.max", "9000\n");
    put(root, "sys/fs/cgroup/job_1/memory.max", "8000\n");
    ck_assert_uint_eq(memory_limit(root), 8000);

    put(root, "proc/self/cgroup", "5:cpuset:/\n4:memory:/job_1/step_0\n0::/\n");
    put(root, "sys/fs/cgroup/memory/job_1/step_0/memory.limit_in_bytes",
        "9223372036854771712\n");
    put(root, "sys/fs/cgroup/memory/job_1/memory.limit_in_bytes", "7000\n");
    ck_assert_uint_eq(memory_limit(root), 7000);
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, the_least_limit_counts);
}
