/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Preemption for pool devices, which Slurm alone would not think of. */
#pragma once

#include "slurm_plugin/select/search.h"

/* Lifts the runs of all jobs that Slurm's policy lets this one requeue or
 * cancel, on any node, and of those that are completing. Returns the jobs,
 * first choice first, as a list that is the caller's; NULL if there are none.
 */
slurm_list *preempt_lift(job_record_t *job);

/* Puts every run back. */
void preempt_restore(void);

/* After a search with lifted runs: adds to the fit's victims the fewest of
 * `jobs` that it needs. False if it only waits for jobs that are completing. */
bool preempt_choose(const struct test *test, slurm_list *jobs);
