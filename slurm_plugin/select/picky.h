/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "slurm_plugin/select/search.h"

/* Tests a job with wishes. On success the last search holds the outcome, as it
 * does after `by_counts`, which tests a job without. */
bool picky_admit(const struct test *test,
                 bool (*by_counts)(const struct test *test));
