/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Accounting limits on a GPU type, for jobs that name no type. */
#pragma once

#include "slurm_plugin/select/search.h"

/* Whether the job may have the types of the last search's claim. */
bool limits_allow(const struct test *test);

/* Has Slurm's own check refuse the job, so that it waits under the limit's name
 * and blocks no other: the request bears the type until limits_undo(). */
void limits_blame(const struct test *test, int type);

/* True if a job was blamed, which then must not start. */
bool limits_undo(void);
