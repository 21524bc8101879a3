/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The topology that a job asks for: virtual links among its devices, which are
 * numbered from 0. Any thread may call. */
#pragma once

#include "common/err.h"

enum {
    SHAPE_DEVICES_MAX = 1024,
    SHAPE_LINKS_MAX = 4096,
    SHAPE_DIMENSIONS_MAX = 6,
};

enum shape_kind {
    SHAPE_RING,
    SHAPE_TORUS,
    SHAPE_TREE,
    SHAPE_FULL,
    SHAPE_FILE,
};

/* It carries both directions, and a < b. */
struct shape_link {
    int a, b;
};

struct shape {
    enum shape_kind kind;
    int devices; /* that it is for; 0 for any number */
    int sizes[SHAPE_DIMENSIONS_MAX], dimensions;
    struct shape_link listed[SHAPE_LINKS_MAX];
    int listed_count;
};

/* Takes ring, torus:AxB..., tree, full, or "@" and the text of a file. */
bool shape_parse(const char *text, struct shape *shape, struct err *err);

bool shape_fits(const struct shape *shape, int devices, struct err *err);

/* Fills in the links among a number of devices that fits, and counts them. */
int shape_links(const struct shape *shape, int devices,
                struct shape_link links[static SHAPE_LINKS_MAX]);
