/* SPDX-License-Identifier: GPL-2.0-or-later */
/* No process of a job can leave its cgroup, however it forks or detaches. */
#include "agent/job.h"

#include "agent/file.h"
#include "common/cgroup.h"

char *job_cgroup(const char *root, int step_pid)
{
    char dir[PATH_MAX];
    bool unified = false;
    struct err err;

    if (!cgroup_of(root, step_pid, dir, &unified, &err))
        return nullptr;
    const char *step = strstr(dir + strlen(root), "/step_");
    return step ? g_strndup(dir, step - dir) : nullptr;
}

/* The next directory in an open one, which is the caller's, or NULL. */
static char *next_child(DIR *children, const char *cgroup)
{
    const struct dirent *entry = nullptr;

    while (children && (entry = readdir(children)))
        if (entry->d_type == DT_DIR && entry->d_name[0] != '.')
            return g_build_filename(cgroup, entry->d_name, nullptr);
    return nullptr;
}

unsigned job_processes(const char *cgroup, GArray *pids)
{
    g_autofree char *text = file_read("%s/cgroup.procs", cgroup);
    g_autoptr(DIR) children = opendir(cgroup);
    unsigned shape = g_str_hash(cgroup);

    for (char *at = text; at && *at;) {
        const int pid = (int)strtol(at, &at, 10);

        /* A process of another namespace shows as 0. */
        if (pid > 0)
            g_array_append_val(pids, pid);
        at += *at != '\0';
    }
    for (char *child; (child = next_child(children, cgroup)); g_free(child))
        shape += job_processes(child, pids);
    return shape;
}

/* A cgroup that has gone needs nothing. */
static void set_below(const char *cgroup, const char *name, const char *value)
{
    g_autofree char *path = g_build_filename(cgroup, name, nullptr);
    g_autoptr(DIR) children = opendir(cgroup);
    struct err err;

    file_poke(path, value, &err);
    for (char *child; (child = next_child(children, cgroup)); g_free(child))
        set_below(child, name, value);
}

/* Slurm gives a job the same path under each controller of cgroup v1. */
void job_thaw(const char *root, const char *cgroup)
{
    static const char devices[] = "/sys/fs/cgroup/devices/";
    const char *path = cgroup + strlen(root);

    if (!g_str_has_prefix(path, devices)) {
        set_below(cgroup, "cgroup.freeze", "0");
        return;
    }
    g_autofree char *freezer = g_strconcat(root, "/sys/fs/cgroup/freezer/",
                                           path + strlen(devices), nullptr);
    set_below(freezer, "freezer.state", "THAWED");
}

bool job_has(const GArray *pids, int pid)
{
    for (guint i = 0; i < pids->len; i++)
        if (g_array_index(pids, int, i) == pid)
            return true;
    return false;
}
