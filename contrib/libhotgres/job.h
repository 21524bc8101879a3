/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The state behind the public interface. */
#pragma once

#include <pthread.h>

#include "contrib/libhotgres/hotgres.h"
#include "contrib/libhotgres/link.h"

struct hotgres_job {
    struct meeting meeting;
    struct map *map;

    /* The rest is for HOTGRES_REGIONS. */
    const char *transport;
    struct fi_info *info;
    struct service *service;
    size_t page_size;
    bool held[HOTGRES_LOCKS];

    pthread_mutex_t mutex; /* over the link and the pages' states */
    struct link *link;
    struct region *regions; /* changed only by pages_add() and pages_remove() */
    size_t edges;           /* between neighbouring pages in different states */
};
