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
        return NULL;
    const char *step = strstr(dir + strlen(root), "/step_");
    return step ? g_strndup(dir, step - dir) : NULL;
}

unsigned job_processes(const char *cgroup, GArray *pids)
{
    g_autofree char *text = file_read("%s/cgroup.procs", cgroup);
    g_autoptr(DIR) children = opendir(cgroup);
    const struct dirent *entry = NULL;
    unsigned shape = g_str_hash(cgroup);

    for (char *at = text; at && *at;) {
        const int pid = (int)strtol(at, &at, 10);

        /* A process of another namespace shows as 0. */
        if (pid > 0)
            g_array_append_val(pids, pid);
        at += *at != '\0';
    }
    while (children && (entry = readdir(children))) {
        if (entry->d_type != DT_DIR || entry->d_name[0] == '.')
            continue;
        g_autofree char *child = g_build_filename(cgroup, entry->d_name, NULL);
        shape += job_processes(child, pids);
    }
    return shape;
}

bool job_has(const GArray *pids, int pid)
{
    for (guint i = 0; i < pids->len; i++)
        if (g_array_index(pids, int, i) == pid)
            return true;
    return false;
}
