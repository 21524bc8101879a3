/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Slurm's hostlists, such as n[1-4]. Results are the caller's. */
#pragma once

#include "broker/cli/cli.h"

/* Loads libslurm, which the other two need. */
bool site_hostlist_load(GError **error);

/* NULL if the text is no hostlist, is empty, or is absurdly long. */
GPtrArray *site_hostlist_expand(const char *text);
char *site_hostlist_join(const GPtrArray *names);
