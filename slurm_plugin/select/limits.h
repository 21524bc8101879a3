/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Accounting limits on a type of device, for jobs that name no type. */
#pragma once

#include "slurm_plugin/select/search.h"

/* A search that only a limit keeps from the job. */
struct blocked {
    int type; /* whose limit it is; -1 if there is no such search */
    struct kind kind;
};

/* Whether the job may have the types of the last search's claim. If not, the
 * search is noted, if it is the first that had no other type in that class. */
bool limits_allow(const struct test *test, struct kind kind,
                  struct blocked *blocked);

/* Has Slurm's own check refuse the job, so that it waits under the limit's name
 * and blocks no other: the request bears the type until limits_undo(). */
void limits_blame(const struct test *test, int type);

/* True if a job was blamed, which then must not start. */
bool limits_undo(void);
