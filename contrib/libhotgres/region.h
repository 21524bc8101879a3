/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A region's memory, and the ranks' agreement on it. The caller holds the
 * job's mutex. */
#pragma once

#include "contrib/libhotgres/job.h"

struct region {
    struct region *next;
    size_t size, pages;
    size_t share;    /* pages to a home */
    size_t own[2];   /* the first byte of this rank's share, and its end */
    char *view;      /* the program's, where protection follows the states */
    char *alias;     /* the same memory, always writable */
    char *twins;     /* written pages as they were fetched */
    uint8_t *states; /* enum page_state */
    size_t *cached;  /* the pages that are not absent */
    size_t cached_count;
    size_t expected, ahead; /* the next page of a sweep, and its last fetch */
    struct fid_mr *handle;  /* of this rank's share */
    struct window homes[];
};

/* Collective. All ranks succeed, or all fail with the same cause. */
struct region *region_new(struct hotgres_job *job, size_t size,
                          struct err *err);
void region_free(struct region *region);
