/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The cgroups in which Slurm confines devices. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "common/err.h"

/* The directory of a process's cgroup: under cgroup v1's devices controller, or
 * else the unified one. `root` stands before every path, and is empty on a real
 * node. */
bool cgroup_of(const char *root, pid_t pid, char dir[PATH_MAX], bool *unified,
               struct err *err);
