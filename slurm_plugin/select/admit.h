/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Slurm's three questions about a job that asks for GPUs. */
#pragma once

#include "slurm_plugin/select/search.h"

/* Returns Slurm's code, and leaves the choice in the test's nodes and in
 * *victims, which may be NULL, as select_p_job_test() does. */
int admit(const struct test *test, slurm_list **victims);
