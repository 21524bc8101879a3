/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * An MPI program, built as a user would, against the installed library.
 *
 * usage: srun --mpi=pmix mpi before|after     when it joins, beside MPI_Init()
 *
 * It passes a token along the map's ring, and sums through a region and through
 * MPI. Each rank then prints a line "RANK OWNER HOST NAME UUID" for every
 * device of every rank.
 */
#include <err.h>
#include <hotgres.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static void expect(bool ok, const char *what)
{
    if (!ok)
        errx(1, "%s (last error: %s)", what, hotgres_error());
}

static void go_round(const struct hotgres_map *map, int rank)
{
    const int ranks = map->n_ranks;
    int at = 0, token = rank, sum = 0;

    while (map->rank_ring[at] != rank)
        at++;
    for (int step = 0; step < ranks; step++) {
        MPI_Sendrecv_replace(&token, 1, MPI_INT,
                             map->rank_ring[(at + 1) % ranks], 0,
                             map->rank_ring[(at + ranks - 1) % ranks], 0,
                             MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        sum += token;
    }
    expect(token == rank && sum == ranks * (ranks - 1) / 2, "not a ring");
}

static void add_up(struct hotgres_job *job, int rank)
{
    int *shared = hotgres_alloc(job, sizeof(int)), sum = 0;

    expect(shared && hotgres_lock(job, 0) == 0, "no region");
    *shared += rank;
    expect(hotgres_unlock(job, 0) == 0, "no unlock");
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    expect(hotgres_barrier(job) == 0 && *shared == sum, "the sums differ");
}

static void print(const struct hotgres_map *map, int rank)
{
    for (int owner = 0; owner < map->n_ranks; owner++)
        for (int i = 0; i < map->ranks[owner].n_devices; i++) {
            const struct hotgres_device *device =
                &map->devices[map->ranks[owner].devices[i]];

            printf("%d %d %s %s %s\n", rank, owner, device->host, device->name,
                   device->uuid);
        }
}

int main(int argc, char **argv)
{
    const bool before = argc > 1 && strcmp(argv[1], "before") == 0;
    struct hotgres_job *job = before ? hotgres_join(HOTGRES_MAP_ONLY) : NULL;
    int rank = 0, ranks = 0;

    expect(!before || (job && hotgres_leave(job) == 0), "no first map");
    job = before ? hotgres_join(HOTGRES_REGIONS) : NULL;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (!before)
        job = hotgres_join(HOTGRES_REGIONS);
    expect(job, "cannot join");
    expect(hotgres_rank(job) == rank && hotgres_size(job) == ranks,
           "the ranks are not MPI's");
    go_round(hotgres_map(job), rank);
    add_up(job, rank);
    print(hotgres_map(job), rank);
    expect(hotgres_leave(job) == 0, "cannot leave");
    MPI_Barrier(MPI_COMM_WORLD);
    job = hotgres_join(HOTGRES_MAP_ONLY);
    MPI_Finalize();
    expect(job && hotgres_leave(job) == 0, "cannot join again");
    return 0;
}
