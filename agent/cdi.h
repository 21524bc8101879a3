/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A Container Device Interface description per job, by which podman and
 * apptainer give a container the job's nodes. */
#pragma once

#include <glib.h>
#include <jansson.h>

#include "common/err.h"

/* What a user passes to --device; the caller's. */
char *cdi_name(json_int_t job);

/* `nodes` is an array of struct devnode, which may repeat. */
bool cdi_write(const char *root, json_int_t job, const GArray *nodes,
               struct err *err);
void cdi_remove(const char *root, json_int_t job);

/* For a runtime that reads no CDI: the nodes' paths, separated by commas. */
char *cdi_paths(const GArray *nodes);
