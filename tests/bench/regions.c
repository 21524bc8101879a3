/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * usage: srun --mpi=pmix -n2 regions ROUNDS
 *
 * Rank 1 prints "MEASURE MICROSECONDS" for what it asks of rank 0. The bare
 * reads are libfabric's, on the same connection and with the same way of
 * waiting, and take turns with the rest.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "contrib/libhotgres/pages.h"

enum {
    PAGES = 64,
};

static void check(bool ok)
{
    if (!ok)
        errx(1, "%s", hotgres_error());
}

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

#define MEASURE(name, work)                                                    \
    do {                                                                       \
        const double began = now();                                            \
        work;                                                                  \
        const double took = now() - began;                                     \
        if (shown)                                                             \
            printf(name " %.2f\n", took);                                      \
    } while (0)

static void read_bare(struct hotgres_job *job, size_t offset, size_t size)
{
    struct window from = job->regions->homes[0];
    struct err err;

    from.origin += offset;
    if (!link_read(job->link, 0, from, size, &err))
        errx(1, "%s", err.text);
}

/* The pages go backwards, so that none is read ahead. */
static void ask(struct hotgres_job *job, const volatile char *region, int round)
{
    const bool shown = round > 0;

    for (int page = PAGES - 1; page >= 0; page--) {
        const size_t offset = page * job->page_size;
        char found = 0;

        MEASURE("trip", read_bare(job, offset, 8));
        MEASURE("read", read_bare(job, offset, job->page_size));
        MEASURE("fetch", found = region[offset]);
        if (found != (char)(round + page))
            errx(1, "page %d is stale", page);
    }
    for (int i = 0; i < PAGES; i++) {
        MEASURE("lock", check(hotgres_lock(job, 0) == 0));
        check(hotgres_unlock(job, 0) == 0);
    }
}

int main(int argc, char **argv)
{
    struct hotgres_job *job = hotgres_join(HOTGRES_REGIONS);

    check(job);
    if (argc != 2 || hotgres_size(job) != 2)
        errx(2, "usage: srun --mpi=pmix -n2 regions ROUNDS");
    char *region = hotgres_alloc(job, 2 * PAGES * job->page_size);
    const bool asks = hotgres_rank(job) == 1;
    check(region);
    for (int round = 0; round <= strtol(argv[1], nullptr, 10); round++) {
        const bool shown = asks && round > 0;

        for (int page = 0; !asks && page < PAGES; page++)
            region[page * job->page_size] = round + page;
        for (int i = 0; i < PAGES; i++)
            MEASURE("barrier", check(hotgres_barrier(job) == 0));
        if (asks)
            ask(job, region, round);
        check(hotgres_barrier(job) == 0);
    }
    check(hotgres_leave(job) == 0);
    return 0;
}
