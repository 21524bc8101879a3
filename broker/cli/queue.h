/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Slurm's jobs, as the caller's own squeue shows them. */
#pragma once

#include "broker/cli/cli.h"

/* Returns a new array of {job, user, state, reason, priority, start, end,
 * nodes, asks}. `asks` has the least number of GPUs by type, where "" is any
 * type. The id is in a form that squeue takes; NULL means every job that has
 * not ended, in the scheduler's order. An unknown id gives an empty array. */
json_t *queue_read(const char *id, GError **error);
