/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The file that HOTGRES_MAP names: what a job has on this node. Each takes a
 * `grant` message that has been checked. */
#pragma once

#include <jansson.h>

#include "common/err.h"

/* As the job sees it, so without the root. It is the caller's. */
char *map_path(const json_t *grant);

/* Only the job's user can read it. */
bool map_write(const char *root, const json_t *grant, json_t *verdicts,
               struct err *err);
void map_remove(const char *root, const json_t *grant);
