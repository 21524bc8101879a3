/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The devices that pending jobs are expected to take, and when. */
#pragma once

#include "common/timeline.h"
#include "slurm_plugin/select/state.h"

/* The pool's room as one job may use it. */
struct outlook {
    struct timeline timeline; /* empty unless it was asked for, or matters */
    int *now;   /* by group: free for as long as the job could run */
    int *later; /* by group: once every other job has ended */
    bool first; /* no job with a plan goes before this one */
};

/* Leaves out runs that are lifted. */
void plans_outlook(struct outlook *outlook, const job_record_t *job,
                   bool with_timeline);
void plans_outlook_free(struct outlook *outlook);

/* How long the job could run, in seconds. */
time_t plans_duration(const job_record_t *job);

/* When a port's host has room for `count` more devices. */
time_t plans_port_free(int port, int count, time_t now);

/* `need` is by group, and is copied. */
void plans_record(const job_record_t *job, time_t start, const int *need);

/* For a heterogeneous job, `whole` drops the plans of all its components. */
void plans_drop(const job_record_t *job, bool whole);
void plans_clear(void);

/* Tells the broker that the job is next, on the last search's claim. */
void plans_hint(const job_record_t *job);
