/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Prints the frequency of this machine's time-stamp counter in kHz, which is
 * also that of an emulated guest's. Load delays the answer, but cannot falsify
 * it. */
#include <stdint.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

enum {
    TRIES = 1000,
    SPAN_US = 50 * 1000,
};

struct reading {
    uint64_t ticks;
    double ms;
};

/* The best of many tries is one that nothing has interrupted. */
static struct reading read_both(void)
{
    struct reading best = {0};
    uint64_t shortest = UINT64_MAX;

    for (int i = 0; i < TRIES; i++) {
        struct timespec now;
        const uint64_t before = __rdtsc();
        clock_gettime(CLOCK_MONOTONIC, &now);
        const uint64_t took = __rdtsc() - before;

        if (took >= shortest)
            continue;
        shortest = took;
        best = (struct reading){before + took / 2,
                                now.tv_sec * 1e3 + now.tv_nsec / 1e6};
    }
    return best;
}

int main(void)
{
    const struct reading first = read_both();
    usleep(SPAN_US);
    const struct reading last = read_both();

    printf("%.0f\n", (last.ticks - first.ticks) / (last.ms - first.ms));
    return 0;
}
