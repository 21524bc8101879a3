/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Keeps the copies of other ranks' pages. */
#pragma once

#include "contrib/libhotgres/region.h"

/* SIGSEGV is handled while the job has a region. */
void pages_add(struct hotgres_job *job, struct region *region);
void pages_remove(struct hotgres_job *job, struct region *region);

/* The region that holds an address, or NULL. */
struct region *pages_find(const struct hotgres_job *job, const void *address);

/* Sends home what was written, and drops all copies: both a release and an
 * acquire. The caller holds the job's mutex. */
bool pages_settle(struct hotgres_job *job, struct err *err);
