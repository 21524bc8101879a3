/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The jobs that hold pool slots: running, suspended or completing. Every change
 * is counted in the pool and told to the broker. */
#pragma once

#include "common/timeline.h"
#include "slurm_plugin/select/state.h"

struct part {
    int node;
    uint64_t slots;
};

struct run {
    char name[48];
    uint32_t job_id, user_id, restarts;
    char *account; /* or NULL */
    json_int_t epoch;
    json_t *offer; /* its wishes and what it was promised, or NULL */
    time_t ends;
    bool adopted;  /* it started before this slurmctld did */
    bool stopping; /* the job is completing */
    bool requeued; /* by us, for a fault of the pool */
    bool lifted;
    time_t fail_at; /* when to end a job that a fault has not ended, or 0 */
    struct part *parts;
    size_t part_count;
    struct run *next;
};

struct run *runs_first(void);

/* The job has just started, on the last search's claim. */
void runs_start(job_record_t *job);

/* Takes on a job that holds slots and has no run, or more slots than its run.
 */
void runs_adopt(job_record_t *job);

void runs_stop(job_record_t *job);
void runs_drop_node(const job_record_t *job, int index);

/* Releases what completing jobs have left; with `all`, also looks for jobs that
 * went without a word. True if it released anything. */
bool runs_reap(bool all);

/* Acts on the broker's `failed`. */
void runs_fail(const char *name, const char *reason);

/* Counts a run's slots as free, or as held again, without telling anyone. */
void runs_lift(struct run *run, bool lifted);

/* When the run should end: always after `now`. */
time_t runs_end_time(const struct run *run, time_t now);

/* These need no lock of Slurm's. */
bool runs_need_reaping(void);
void runs_announce(void); /* all of them, on a new connection */
void runs_clear(void);    /* before the pool is freed */
