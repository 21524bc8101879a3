/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The least of the host's memory and the limits of the process's cgroups, of
 * either version. Slurm's variables would not do: srun alone sets none. */
#include "contrib/libhotgres/memory.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* No file, and "max", are no limit. */
static uint64_t read_limit(const char *path)
{
    FILE *file = fopen(path, "re");
    char text[32] = "";

    if (file && !fgets(text, sizeof(text), file))
        *text = '\0';
    if (file)
        fclose(file);
    return strtoull(text, nullptr, 10) ?: UINT64_MAX;
}

/* Goes up from the cgroup, cutting its name short. */
static uint64_t least_above(const char *root, const char *mount, char *cgroup,
                            const char *file)
{
    uint64_t limit = UINT64_MAX;
    char path[PATH_MAX];

    for (char *end = strchrnul(cgroup, '\n'); end; end = strrchr(cgroup, '/')) {
        *end = '\0';
        snprintf(path, sizeof(path), "%s/sys/fs/cgroup%s%s/%s", root, mount,
                 cgroup, file);
        const uint64_t its = read_limit(path);
        limit = MIN(limit, its);
    }
    return limit;
}

static uint64_t limit_of(const char *root, char *line)
{
    static const char v1[] = ":memory:", v2[] = "0::";
    char *found = strstr(line, v1);

    if (strncmp(line, v2, strlen(v2)) == 0)
        return least_above(root, "", line + strlen(v2), "memory.max");
    return found ? least_above(root, "/memory", found + strlen(v1),
                               "memory.limit_in_bytes")
                 : UINT64_MAX;
}

uint64_t memory_limit(const char *root)
{
    uint64_t limit = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    char line[PATH_MAX / 2];

    snprintf(line, sizeof(line), "%s/proc/self/cgroup", root);
    FILE *cgroups = fopen(line, "re");
    if (!cgroups)
        return limit;
    while (fgets(line, sizeof(line), cgroups)) {
        const uint64_t its = limit_of(root, line);

        limit = MIN(limit, its);
    }
    fclose(cgroups);
    return limit;
}
