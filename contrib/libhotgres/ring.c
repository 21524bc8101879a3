/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Posa's rotations: a gap in the ring is closed at one end by reversing the
 * stretch up to one of that end's neighbours. That opens at most one other
 * gap, so the gaps wander until they vanish or the rounds are spent. */
#include "contrib/libhotgres/ring.h"

#include <stdlib.h>

enum {
    ROUNDS = 20000,
};

static void reverse(int *order, int first, int last)
{
    for (; first < last; first++, last--) {
        const int vertex = order[first];

        order[first] = order[last];
        order[last] = vertex;
    }
}

/* Turns the ring so that a gap lies between its last vertex and its first. */
static bool turn_to_gap(const bool *joined, int count, int *order, int from)
{
    for (int i = 0; i < count; i++) {
        const int at = (from + i) % count;

        if (!joined[(size_t)order[at] * count + order[(at + 1) % count]]) {
            reverse(order, 0, at);
            reverse(order, at + 1, count - 1);
            return true;
        }
    }
    return false;
}

static void start_at_zero(int count, int *order)
{
    int at = 0;

    while (order[at] != 0)
        at++;
    reverse(order, 0, at);
    reverse(order, at + 1, count - 1);
    if (count > 2 && order[1] > order[count - 1])
        reverse(order, 1, count - 1);
}

void ring_find(const bool *joined, int count, int *order)
{
    unsigned short seed[3] = {};

    for (int i = 0; i < count; i++)
        order[i] = i;
    if (count < 4)
        return;
    for (int round = 0; round < ROUNDS; round++) {
        if (!turn_to_gap(joined, count, order, nrand48(seed) % count))
            break;
        if (erand48(seed) < 0.5)
            reverse(order, 0, count - 1);
        const bool *near = &joined[(size_t)order[0] * count];
        int choice = 0;
        for (int at = 2, seen = 0; at < count; at++)
            if (near[order[at]] && erand48(seed) * ++seen < 1)
                choice = at;
        reverse(order, 0, choice - 1);
    }
    start_at_zero(count, order);
}
