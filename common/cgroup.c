/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Cgroups are where systemd and Slurm mount them. */
#include "common/cgroup.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define CGROUP_ROOT "%s/sys/fs/cgroup"

bool cgroup_of(const char *root, pid_t pid, char dir[PATH_MAX], bool *unified,
               struct err *err)
{
    char line[PATH_MAX - sizeof(CGROUP_ROOT "/devices")];

    snprintf(line, sizeof(line), "%s/proc/%d/cgroup", root, pid);
    FILE *file = fopen(line, "re");
    if (!file)
        return err_set(err, "%s: %s", line, strerror(errno));
    *dir = '\0';
    *unified = true;
    while (*unified && fgets(line, sizeof(line), file)) {
        const char *v1 = strstr(line, ":devices:/");

        line[strcspn(line, "\n")] = '\0';
        *unified = !v1;
        if (v1)
            snprintf(dir, PATH_MAX, CGROUP_ROOT "/devices%s", root,
                     strchr(v1, '/'));
        else if (strncmp(line, "0::/", 4) == 0)
            snprintf(dir, PATH_MAX, CGROUP_ROOT "%s", root, line + 3);
    }
    fclose(file);
    return *dir || err_set(err, "process %d is in no cgroup", pid);
}
