/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Starts a job where its devices already are, when Slurm would not mind. */
#pragma once

#include "slurm_plugin/select/search.h"

/* As search() among all the test's nodes, and succeeds whenever that would. */
bool steer_search(const struct test *test, const struct budget *budget);
