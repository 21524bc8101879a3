/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the broker has been asked for pending jobs with wishes, and what it has
 * answered. It is all forgotten with the connection. */
#pragma once

#include "slurm_plugin/select/search.h"

/* Whether Slurm would have started the job, had it needed no answer. */
enum turn {
    TURN_NONE,
    TURN_NOW,  /* Slurm has tried to start it */
    TURN_IDLE, /* backfill has found its nodes free, and idle devices */
    TURN_BUSY, /* the same, but the devices may be promised to a job behind */
};

struct petition {
    uint32_t job_id, uid;
    int kin; /* its user's petitions, itself included */
    json_int_t serial, priority, submitted;
    json_t *wishes;
    json_t *answer; /* the last `offer`, or NULL */

    struct pool_share *shares; /* the demand */
    size_t share_count;
    bool firm;     /* devices are set aside for it */
    time_t begins; /* if they are not */
    time_t due;    /* when they were expected, at the latest */

    bool news;         /* the supply has changed since the demand did */
    bool missed;       /* Slurm tried the job before the answer came */
    int64_t changed;   /* when the demand did, by net_now() */
    int64_t tested;    /* when Slurm last tried the job */
    int64_t rest;      /* it makes no demand before this */
    uint32_t yield_to; /* a job ahead that is short of devices, or 0 */
    enum turn turn;
    uint64_t types; /* that it can take */
};

/* The job's wishes as JSON, borrowed, or NULL. */
const char *asks_wishes(const job_record_t *job);

/* Whether the job takes lent devices. */
bool asks_borrows(const job_record_t *job);

/* Whether they only widen the job's choice. */
bool asks_only_widen(const char *wishes);

/* Finds or opens the job's petition. NULL while the broker has too many that
 * have more claim. */
struct petition *asks_open(const struct test *test);

/* Whether the answer is to the present demand, and whether it is a promise. */
bool asks_is_answered(const struct petition *petition);
bool asks_is_promised(const struct petition *petition);

/* Whether the last search's claim is the demand. */
bool asks_is_claim(const struct petition *petition);

/* Makes that claim the demand, firmly if `begins` is 0. */
void asks_demand(struct petition *petition, const job_record_t *job,
                 time_t begins);
void asks_relax(struct petition *petition, const job_record_t *job);

/* Makes the last search rest on the promise. */
void asks_accept(const struct petition *petition);

/* What a `run` must add, which is the caller's, or NULL: for the job that has
 * just started, and for one that started before this slurmctld did. */
json_t *asks_take(void);
json_t *asks_recall(const job_record_t *job);

/* The job cannot start, so devices that it lacks are not kept for jobs behind
 * it. */
void asks_yield(const struct test *test);

/* If the petition has no answer, the job keeps its turn until it has one and
 * the scheduler is about to run again. */
void asks_keep_turn(struct petition *petition, enum turn turn);

/* Whether the last search has claimed what a job ahead may yet be promised. */
bool asks_hold_back(const struct test *test);

/* Gives up what jobs that no longer wait have asked for, tells the broker of
 * new priorities, and ends the turns that have their answers. */
void asks_reap(void);

/* These need no lock of Slurm's. */
bool asks_hear(json_t *offer); /* true if the scheduler should run */
bool asks_hold_devices(void);
void asks_clear(void);
