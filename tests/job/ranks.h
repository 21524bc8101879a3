/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the programs that run as a job's ranks share. */
#pragma once

#include <err.h>
#include <stdint.h>

#include "contrib/libhotgres/hotgres.h"

/* A list of these ends with one that has no name. */
struct program {
    const char *name;
    void (*run)(void);
};

extern const struct program model_programs[], fault_programs[];
extern struct hotgres_job *job;
extern int rank, ranks;
extern uint64_t seed;
extern size_t page;

#define EXPECT(condition)                                                      \
    ((condition)                                                               \
         ? (void)0                                                             \
         : errx(1, "rank %d, %s:%d: not so: %s (last error: %s)", rank,        \
                __FILE__, __LINE__, #condition, hotgres_error()))

/* These end the process if they fail. */
void *share(size_t size);
void barrier(void);

/* A number below the limit. */
uint64_t draw(uint64_t *state, uint64_t limit);
