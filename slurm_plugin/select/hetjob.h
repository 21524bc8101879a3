/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Slurm tests the components of a heterogeneous job one by one at submit. */
#pragma once

#include "slurm_plugin/select/state.h"

/* False if the job is being submitted as a component, and all the GPUs of the
 * cluster are too few for it and the components before it. */
bool hetjob_could_fit(const job_record_t *job);
