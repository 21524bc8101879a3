/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Slurm's jobs, as the caller's own squeue shows them. */
#pragma once

#include "broker/cli/cli.h"

/* Returns a new array of {job, id, user, state, reason, priority, start, end,
 * nodes, asks}. `asks` has the least number of devices by type, where "" is any
 * GPU, and another class's name any device of that class. The id is in a form
 * that squeue takes; NULL means every job that has not ended, in the
 * scheduler's order. An unknown id gives an empty array. */
json_t *queue_read(const char *id, GError **error);

/* Whether the text has the form 42, 42_7 or 42+1. */
bool queue_is_id(const char *text);

/* Of what queue_read() found for the id, the job that is meant, or NULL. It is
 * borrowed. */
json_t *queue_choose(const json_t *found, const char *id);

/* The number by which the broker knows a job. Only 42_7 and 42+1 need Slurm. */
bool queue_number(const char *text, json_int_t *job, GError **error);
