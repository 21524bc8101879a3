/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * usage: srun --mpi=pmix ranks SEED PROGRAM...
 *
 * Runs the programs in turn. Each rank checks what it sees, and at the end
 * prints "passed over TRANSPORT".
 */
#include "tests/job/ranks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct hotgres_job *job;
int rank, ranks;
uint64_t seed;
size_t page;

void *share(size_t size)
{
    void *region = hotgres_alloc(job, size);

    EXPECT(region);
    return region;
}

void barrier(void)
{
    EXPECT(hotgres_barrier(job) == 0);
}

uint64_t draw(uint64_t *state, uint64_t limit)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (*state >> 33) % limit;
}

static const struct program *find(const struct program *list, const char *name)
{
    while (list->name && strcmp(list->name, name) != 0)
        list++;
    return list->name ? list : nullptr;
}

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(2, "usage: ranks SEED PROGRAM...");
    setlinebuf(stdout);
    if (!(job = hotgres_join(HOTGRES_REGIONS)))
        errx(1, "%s", hotgres_error());
    rank = hotgres_rank(job);
    ranks = hotgres_size(job);
    seed = strtoull(argv[1], nullptr, 10);
    page = sysconf(_SC_PAGESIZE);
    for (int i = 2; i < argc; i++) {
        const struct program *program =
            find(model_programs, argv[i]) ?: find(fault_programs, argv[i]);

        EXPECT(program);
        program->run();
    }
    const char *transport = hotgres_transport(job);
    EXPECT(hotgres_leave(job) == 0);
    printf("passed over %s\n", transport);
    return 0;
}
