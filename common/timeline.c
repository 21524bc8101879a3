/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Each question takes one pass over the events. */
#include "common/timeline.h"

#include <stdlib.h>
#include <string.h>

/* At one time, gains come first, so that a handover shows no shortage. */
static int compare_events(const void *left, const void *right)
{
    const struct timeline_event *a = left;
    const struct timeline_event *b = right;

    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return b->change - a->change;
}

void timeline_sort(struct timeline *timeline)
{
    if (timeline->event_count > 0)
        qsort(timeline->events, timeline->event_count,
              sizeof(*timeline->events), compare_events);
}

/* Leaves the room at `time` in the scratch array; returns the next event. */
static size_t seek(const struct timeline *t, int64_t time)
{
    size_t i = 0;

    memcpy(t->scratch, t->room, t->group_count * sizeof(*t->room));
    for (; i < t->event_count && t->events[i].time <= time; i++)
        t->scratch[t->events[i].group] += t->events[i].change;
    return i;
}

void timeline_room(const struct timeline *t, int64_t start, int64_t end,
                   int *room)
{
    size_t i = seek(t, start);

    memcpy(room, t->scratch, t->group_count * sizeof(*room));
    for (; i < t->event_count && t->events[i].time < end; i++) {
        const int group = t->events[i].group;

        t->scratch[group] += t->events[i].change;
        if (t->scratch[group] < room[group])
            room[group] = t->scratch[group];
    }
}

static bool is_short(const struct timeline *t, const int *need, size_t group)
{
    return need[group] > 0 && t->scratch[group] < need[group];
}

int64_t timeline_fit(const struct timeline *t, int64_t start, int64_t duration,
                     const int *need)
{
    size_t i = seek(t, start);
    int short_groups = 0;

    for (size_t group = 0; group < t->group_count; group++)
        short_groups += is_short(t, need, group);
    for (; i < t->event_count; i++) {
        const struct timeline_event *event = &t->events[i];

        if (short_groups > 0)
            start = event->time;
        else if (event->time >= start + duration)
            break;
        short_groups -= is_short(t, need, (size_t)event->group);
        t->scratch[event->group] += event->change;
        short_groups += is_short(t, need, (size_t)event->group);
    }
    return short_groups > 0 ? TIMELINE_NEVER : start;
}
