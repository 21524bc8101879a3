/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The pool's room over time, per group of devices. No I/O and no locking. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* At `time`, a group's room changes by `change`. */
struct timeline_event {
    int64_t time;
    int group, change;
};

/* The caller owns the arrays, and sorts the events before asking. */
struct timeline {
    const int *room; /* before the first event */
    int *scratch;    /* one per group */
    size_t group_count;
    struct timeline_event *events;
    size_t event_count;
};

enum {
    TIMELINE_NEVER = -1
};

void timeline_sort(struct timeline *timeline);

/* Fills room[group] with the least room from `start` until before `end`. */
void timeline_room(const struct timeline *timeline, int64_t start, int64_t end,
                   int *room);

/* The first time from `start` on at which need[group] fits for `duration`. */
int64_t timeline_fit(const struct timeline *timeline, int64_t start,
                     int64_t duration, const int *need);
