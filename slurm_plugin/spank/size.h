/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <jansson.h>

#include "common/conf.h"

/* A new `possible` request with what Slurm's own options say of the job's size;
 * NULL for a step of a job that exists. Without `conf`, any device may be the
 * pool's. */
json_t *size_of_job(const struct conf *conf);

/* The first of the job's classes of pool devices, or NULL unless it has
 * several. */
const char *size_lead_class(const struct conf *conf);
