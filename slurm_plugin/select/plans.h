/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The devices that pending jobs are expected to take, and when. */
#pragma once

#include "common/timeline.h"
#include "slurm_plugin/select/state.h"

enum {
    NEAR_SECONDS = 6 * 60 /* a plan further off is a guess */
};

/* The pool's room as one job may use it. */
struct outlook {
    struct timeline timeline; /* empty unless it was asked for, or matters */
    int *now;          /* by group: free for as long as the job could run */
    int *later;        /* by group: once every other job has ended */
    uint64_t *lasting; /* as in struct budget */
    bool first;        /* no job with a plan goes before this one */
};

/* Leaves out runs that are lifted. */
void plans_outlook(struct outlook *outlook, job_record_t *job,
                   bool with_timeline);
void plans_outlook_free(struct outlook *outlook);

/* Whether the job waits only for its turn. Any other holds nothing back. */
bool plans_job_waits(const job_record_t *job);

/* Whether a job, in one of its partitions, is ahead of another. */
bool plans_go_before(job_record_t *planned, part_record_t *partition,
                     uint32_t priority, job_record_t *job);

/* How long the job could run, in seconds. */
time_t plans_duration(const job_record_t *job);

/* When a port's host has room for `count` more devices. */
time_t plans_port_free(int port, int count, time_t now);

/* The job will start at its start_time, in its present partition. `need` is by
 * group, and is copied. The outlook's timeline is spoilt. */
void plans_record(job_record_t *job, struct outlook *outlook, const int *need);

/* No start can be foreseen in the job's present partition. */
void plans_give_up(const job_record_t *job);

/* Whether backfill reserves no nodes for a start so far off. */
bool plans_is_beyond_window(time_t start);

void plans_drop(const job_record_t *job);
void plans_clear(void);

/* The shares as a message's `demand`, which is the caller's. */
json_t *plans_describe(const struct pool_share *shares, size_t count);

/* Tells the broker that the job is next, on the last search's claim. */
void plans_hint(const job_record_t *job);
