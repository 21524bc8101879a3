/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What a workload offers to main(). */
#pragma once

#include <jansson.h>

#include "contrib/workload/team.h"

struct workload {
    const char *name, *summary;
    const GOptionEntry *options;
    const char *kernels;
    /* Checks the options, and gives the size of the largest exchange. */
    bool (*plan)(size_t *most, GError **error);
    /* Adds to the report, and fails if the answer is wrong. */
    bool (*run)(struct team *team, json_t *report, GError **error);
};

extern const struct workload bfs_workload, nbody_workload;
