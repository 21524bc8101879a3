/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A Slurm job's processes on this node, which are those of its cgroup. */
#pragma once

#include <glib.h>

/* The job's cgroup directory, given one of its slurmstepd processes. It is the
 * caller's, and NULL if the process is in no step's cgroup. */
char *job_cgroup(const char *root, int step_pid);

/* Adds the id of each process at or below the directory to an array of int.
 * Returns a number that changes when cgroups come or go there. */
unsigned job_processes(const char *cgroup, GArray *pids);

/* Undoes Slurm's suspension of the job's steps. On cgroup v1 a frozen process
 * outlives even SIGKILL. */
void job_thaw(const char *root, const char *cgroup);

bool job_has(const GArray *pids, int pid);
