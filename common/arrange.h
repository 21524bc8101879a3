/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Chooses a job's devices by topology. It does no I/O, and its time is linear
 * in the candidates for each part of the job.
 *
 * An arrangement costs the sum of: each device's price, toll and path
 * (layout.h); ARRANGE_GROUP for each peer group on each node, a ring counting
 * once, and a device in no group as one; and ARRANGE_LEFT for each candidate
 * that stays behind in a group that is used. Among equals, earlier candidates
 * win. */
#pragma once

#include "common/layout.h"

enum {
    ARRANGE_GROUP = 1000,
    ARRANGE_LEFT = 50,
    ARRANGE_LEFT_MAX =
        12, /* that count in one group, so two always cost more */
};

enum arrange_mode {
    ARRANGE_NEAR,     /* any will do */
    ARRANGE_REQUIRED, /* all in one group: a ring, if on several nodes */
    ARRANGE_NODE,     /* each node's in one group */
    /* Each in another enclosure. Groups cost nothing, and the job's own load
     * counts in its paths. */
    ARRANGE_SPREAD,
};

/* So many more devices of one stock for a node, at most SLOT_MAX. */
struct arrange_part {
    int node, stock, count;
};

struct arrange_device {
    struct spot spot;
    int stock; /* a number of the caller's; -1 if it can only stay behind */
    int home;  /* the node for which it has no price, or -1 */
    int price;
    int toll;    /* what it costs every node besides */
    int part;    /* that has it, or -1. See arrange(). */
    bool pinned; /* it serves only its home */

    /* The rest is arrange()'s own. */
    bool sought;
    int next, next_bunch, floor;
};

struct arrangement {
    enum arrange_mode mode;
    const struct arrange_part *parts;
    struct arrange_device *devices;
    int part_count, device_count;

    /* The rest is arrange()'s own. */
    bool foresight;
    int floors_for;
};

/* Sets the `part` of the devices that it chooses. False if there is no fit, and
 * then `part` means nothing. One part gets the cheapest arrangement there is,
 * unless it is spread; several are served in turn, with an eye to the rest.
 * Only ARRANGE_NODE can miss a fit: its search gives up after a few million
 * steps. With ARRANGE_NEAR, devices that the job has already may be given to
 * parts whose count is 0. */
bool arrange(struct layout *layout, struct arrangement *job);
