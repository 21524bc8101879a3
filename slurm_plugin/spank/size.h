/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <jansson.h>

/* A new `possible` request with what Slurm's own options say of the job's size;
 * NULL for a step of a job that exists. */
json_t *size_of_job(void);

/* The first of the job's classes of devices, or NULL unless it has several. */
const char *size_lead_class(void);
